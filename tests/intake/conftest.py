from contextlib import asynccontextmanager

import pytest

from tests.intake import outside
from tests.intake.kafka_server import Kafka
from tests.intake.office import Office
from tests.support.commands import Commands
from tests.support.engine import deployed
from tests.support.waiting import eventually


@asynccontextmanager
async def opened_office(servers, folder, *roles):
    (secrets := folder / "secrets").mkdir()
    (secrets / "PASSWORD").write_text(outside.PASSWORD)
    async with deployed(servers, folder, HEADRACE_SECRETS_DIR=str(secrets)) as deployment:
        await deployment.serve(*roles)
        office = await Office(deployment, secrets).open()
        yield office
        await office.close()


@pytest.fixture(scope="package")
async def shared_office(servers, tmp_path_factory):
    async with opened_office(servers, tmp_path_factory.mktemp("office")) as office:
        yield office


@pytest.fixture
async def office(shared_office):
    before = len(shared_office.engine.logs())
    yield shared_office
    await shared_office.delete_triggers()
    await shared_office.engine.close_puppets()
    print(logs := shared_office.engine.logs()[before:])
    assert outside.PASSWORD not in logs


@pytest.fixture
def headrace(office):
    return Commands(office.engine.variables)


@pytest.fixture(scope="package")
def certificates(tmp_path_factory):
    return outside.Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="package")
async def dovecot(certificates):
    with outside.started_dovecot(certificates) as server:
        await eventually(lambda: outside.listening(server.port))
        yield server


@pytest.fixture
def mailbox(dovecot):
    return outside.Mailbox(dovecot)


@pytest.fixture(scope="package")
async def ftp(certificates, tmp_path_factory):
    server = outside.Ftp(tmp_path_factory.mktemp("ftp"), certificates)
    with outside.running(server.command, server.root / "log"):
        await eventually(lambda: all(map(outside.listening, server.ports.values())))
        yield server


@pytest.fixture(scope="module")
async def kafka(certificates, tmp_path_factory):
    broker = Kafka(tmp_path_factory.mktemp("kafka"), certificates)
    try:
        await broker.start()
        yield broker
    finally:
        broker.kill()
