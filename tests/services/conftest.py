import pytest

from tests.support.engine import deployed


@pytest.fixture(scope="module")
async def idle(servers, tmp_path_factory):
    """A deployment with no role running. `inside` is its engine, in this process."""
    async with (
        deployed(servers, tmp_path_factory.mktemp("idle")) as deployment,
        deployment.in_process() as deployment.inside,
    ):
        yield deployment
