from tests.service.delivery.conftest import shop  # noqa: F401 - a fixture
