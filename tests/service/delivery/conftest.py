import pytest

from sayso import Risk
from sayso.notify.channel_checks import build
from sayso.requests.delivery import GetDeliveryHealth
from sayso.service.actions.sweeper import sweep
from sayso.service.delivery import outbox
from sayso.service.delivery.sender import Sender
from sayso.service.local import LocalService
from tests.shop import Shop
from tests.shop.tools import stock


class DeliveryShop(Shop):
    """A shop whose notifications go out when the test calls `deliver`."""

    def stock(self, gate):
        stock(gate, self.ledger, ("refund", "run_command", "reset_password"))

        @gate.tool(risk=Risk("low", reversible=False, blast_radius="user"))
        def close_ticket(ticket: str) -> str:
            return "closed"

    def refund(self, amount=340, order_id="88213", **options):
        """Each order has a run of its own, so that no rejection counts against another."""
        return super().refund(amount, str(order_id), **{"run": f"ticket-{order_id}", **options})

    def deliver(self, after=None):
        service = self.deployment.admin
        if after:
            self.clock.advance(after)
        sweep(service)
        for box in list(outbox.with_notices(service.store)):
            table = box.table(service.scratch())
            sender = Sender(service, box, table and build(box.channel, table), "test")
            while sender.send_ready():
                pass

    def health(self):
        return self.deployment.admin.ask(GetDeliveryHealth())

    def leftovers(self):
        prefixes = ("outbox/", "request/", "mentions/", "lease/")
        return [key for prefix in prefixes for key, _ in self.deployment.store.records(prefix)]


@pytest.fixture
def shop(on_sqlite, services, monkeypatch):
    monkeypatch.setattr(LocalService, "start_background", lambda service: None)
    return DeliveryShop(on_sqlite)
