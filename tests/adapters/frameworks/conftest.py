import pytest

from tests.adapters.frameworks.drivers import DRIVERS
from tests.adapters.frameworks.stage import Stage
from tests.helpers import PATIENCE, forking_after

WAYS = [(mode, suspend) for mode in ("sync", "async", "stream") for suspend in (False, True)]


@pytest.fixture(params=DRIVERS)
def framework(request):
    return request.param


@pytest.fixture
def waiting(framework, on_sqlite):
    """Agents that wait in process."""
    return Stage(framework, on_sqlite, "async")


@pytest.fixture
def suspending(framework, on_sqlite):
    return Stage(framework, on_sqlite, suspend=True)


@pytest.fixture(params=["waiting", "suspending"])
def stage(request, framework, on_sqlite):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=WAYS, ids=[f"{m}-{'suspending' if s else 'waiting'}" for m, s in WAYS])
def every_way(request, framework, on_sqlite):
    return Stage(framework, on_sqlite, *request.param)


@pytest.fixture(scope="session")
def elsewhere():
    """Runs a function in a real process, forked from one that has imported the slow frameworks."""
    drivers = {f"tests.adapters.frameworks.drivers.{module}" for module, _ in DRIVERS.values()}
    processes = forking_after(*drivers)

    def run(function, *args):
        process = processes.Process(target=function, args=args, daemon=True)
        process.start()
        process.join(2 * PATIENCE)
        return process.exitcode

    return run
