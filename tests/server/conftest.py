import pytest

from tests.deployment import Deployment
from tests.gate.shop import Shop
from tests.programs import program
from tests.server.processes import Processes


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


@pytest.fixture(scope="module")
def chromium():
    """Not for longer than a module: Playwright keeps an event loop running in this thread."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        yield browser
        browser.close()
