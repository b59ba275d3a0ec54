from tests.server.conftest import server, shop  # noqa: F401 - fixtures
