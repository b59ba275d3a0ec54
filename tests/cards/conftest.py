"""One deployment, with a reviewer at each surface: the inbox, the terminal and the channels."""

import pytest

from sayso.cli import main
from tests.notify.stand_ins import signed
from tests.server.inbox.conftest import Person
from tests.server.running import Running
from tests.service.delivery.conftest import shop  # noqa: F401 - a fixture


class Surfaces:
    def __init__(self, shop, services, server, capsys):  # noqa: F811
        self.shop, self.services, self._capsys = shop, services, capsys
        self.inbox = Person(server, "support-lead")

    def terminal(self, *words):
        """What a command prints, as one line."""
        self._capsys.readouterr()
        main([*words, "--url", self.shop.deployment.url, "--as", "support-lead"])
        return " ".join("".join(self._capsys.readouterr()).split())

    def to_slack_endpoint(self, payload):
        reply = self.inbox.client.post("/slack/interactions", **signed(payload))
        assert reply.status_code == 200, reply.text
        return reply.json() if reply.content else None

    def press(self, label, message=None):
        self.to_slack_endpoint(self.services.slack.press("ULEAD", label, message))


@pytest.fixture
def surfaces(shop, services, capsys):  # noqa: F811
    shop.deployment.apply(services.policy("mail", "slack", "hook", options="digest_after = 1000"))
    with Running(shop.deployment.store_url, shop.clock) as server:
        made = Surfaces(shop, services, server, capsys)
        yield made
        made.inbox.client.close()
