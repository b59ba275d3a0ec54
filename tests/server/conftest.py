import pytest

from tests.deployment import Deployment
from tests.server.inbox.conftest import chromium  # noqa: F401
from tests.server.processes import Processes
from tests.shop import Shop


@pytest.fixture
def served(tmp_path, clock):
    made = Deployment(str(tmp_path / "sayso.db"), clock, tmp_path, http=True)
    yield made
    made.close()


@pytest.fixture
def server(served):
    return served.server


@pytest.fixture
def shop(served):
    return Shop(served, "sync")


@pytest.fixture
def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    started.end_all()
