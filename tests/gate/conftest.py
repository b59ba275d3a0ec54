import pytest

from sayso.requests.audit import VerifyLog
from tests.gate.shop import Shop


@pytest.fixture(params=["sync", "async"])
def shop(request, deployment):
    """Each kind of store, sync and async. Whatever the test did, the log must verify after it."""
    yield Shop(deployment, request.param)
    if not request.node.get_closest_marker("tampers"):
        assert deployment.admin.ask(VerifyLog()).problems == []


@pytest.fixture
def sync_shop(deployment):
    """For what is slow, or does not depend on how the caller waits."""
    return Shop(deployment, "sync")
