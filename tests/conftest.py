"""Fixtures for every suite. `deployment` runs a test once per kind of `url`."""

import gc
import os
import shutil
from contextlib import closing

import pytest

from sayso.core.clock import ManualClock
from sayso.requests.audit import VerifyLog
from sayso.service import background
from tests.deployment import KEY, Deployment
from tests.postgres import PgBouncer, Postgres, find_pgbouncer, find_programs
from tests.shop import Shop
from tests.store.shapes import family_of

pytest_plugins = [
    "tests.browser",
    "tests.judges",
    "tests.notify.services",
    "tests.server.processes",
]

os.environ.update(
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
    DO_NOT_TRACK="1",
)
for name in ("SAYSO_URL", "SAYSO_TOKEN", "SAYSO_OLD_KEY"):
    os.environ.pop(name, None)
os.environ["SAYSO_KEY"] = KEY


# SQLite waits for the disk at each commit. A killed process leaves the same files in memory.
if os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 2 * 2**30:
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait for a process or a timer, and extra workers use the cores meanwhile."""
    return (yield) * 3 // 2


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The frameworks' modules live for the whole run, so searching them for garbage is wasted."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skip fails in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres():
    programs = find_programs()
    if programs is None:
        pytest.skip("PostgreSQL is not installed")
    server = Postgres(programs, "-c fsync=off -c autovacuum=off")
    yield server
    server.remove()


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    if find_pgbouncer() is None:
        pytest.skip("PgBouncer is not installed")
    pooler = PgBouncer(postgres)
    yield pooler
    pooler.remove()


@pytest.fixture
def clock():
    return ManualClock()


def _store_url(kind, request, tmp_path):
    if kind == "postgres":
        way = "pgbouncer" if os.environ.get("SAYSO_TEST_PGBOUNCER") else "postgres"
        return request.getfixturevalue(way).new_url()
    return str(tmp_path / "sayso.db")


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    """The URL of an empty database of each kind."""
    return _store_url(request.param, request, tmp_path)


@pytest.fixture(params=["sqlite", "postgres", "http"])
def deployment(request, tmp_path, clock):
    """Gates and reviewers on one store, with one injected clock."""
    url = _store_url(request.param, request, tmp_path)
    with closing(Deployment(url, clock, tmp_path, http=request.param == "http")) as made:
        yield made


@pytest.fixture
def on_sqlite(tmp_path, clock):
    """One deployment, for what does not depend on the kind of store."""
    with closing(Deployment(str(tmp_path / "sayso.db"), clock, tmp_path)) as made:
        yield made


@pytest.fixture
def served(tmp_path, clock):
    """One deployment behind a real server."""
    with closing(Deployment(str(tmp_path / "sayso.db"), clock, tmp_path, http=True)) as made:
        yield made


@pytest.fixture(autouse=True)
def _policies_may_name_any_variable(monkeypatch):
    monkeypatch.setenv("SAYSO_ALLOW_ENV", "*")


@pytest.fixture(autouse=True)
def _no_duties_left_running():
    yield
    background.stop_all()


@pytest.fixture(params=["sync", "async"])
def shop(request, deployment):
    """Each kind of store, sync and async. Whatever the test did, the log must verify after it."""
    yield Shop(deployment, request.param)
    if not request.node.get_closest_marker("tampers"):
        assert deployment.admin.ask(VerifyLog()).problems == []
    for key, _ in deployment.store.records(""):
        family_of(key)


@pytest.fixture
def sync_shop(deployment):
    """For what is slow, or does not depend on how the caller waits."""
    return Shop(deployment)
