import pytest

from tests.shop import Shop


@pytest.fixture
def server(served):
    return served.server


@pytest.fixture
def shop(served):
    return Shop(served)
