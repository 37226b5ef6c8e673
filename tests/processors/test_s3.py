import io
import random
import zipfile

import pytest

from demo.portal import Reply, pdf
from headrace_sdk.testing import Harness
from processors.worker import worker
from tests.processors.pipeline import Pipeline, linked, notice
from tests.processors.s3 import BUCKET, s3_server

pytestmark = pytest.mark.slow


async def test_documents_packages_and_scratch_files_are_kept_in_s3(pipeline, portal, monkeypatch):
    large = pdf("large") + random.Random(1).randbytes(12 * 2**20)  # uploaded in three parts
    portal.routes["GET /large"] = lambda _: Reply.pdf(large, "große Akte.pdf")
    config = linked(portal, single_use=True)
    message = notice(f"{portal.url}/large", files=[("a.pdf", pdf("a"))])
    url = f"s3://{BUCKET}/intake"

    async with s3_server() as variables:
        for name, value in (variables | {"HEADRACE_STORAGE_URL": url}).items():
            monkeypatch.setenv(name, value)
        async with Harness(worker, storage_url=url) as harness:
            on_s3 = Pipeline(harness, pipeline.db)
            dry = await on_s3.run(config, message, dry={"spend_links": True})
            assert dry.status == "completed", dry.error
            scratch = dry.context["package"]["packages"][0]["blob"]
            assert await harness.blobs.delete_prefix(f"dry-run/{dry.id}") == 3
            assert not await harness.blobs.exists(scratch)

            run = await on_s3.run(config, message)
            assert (run.outcome, portal.hits("/large")) == (dry.outcome, 1)
            assert await on_s3.documents() == [
                ("inbox", "a.pdf", pdf("a")),
                ("inbox", "große Akte.pdf", large),
            ]
            package = await harness.blobs.get(run.context["package"]["packages"][0]["blob"])
    assert zipfile.ZipFile(io.BytesIO(package)).read("documents/große Akte.pdf") == large
