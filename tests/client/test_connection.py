import pytest

from sayso.core.errors import UsageError
from sayso.requests import wire
from sayso.requests.decisions import Reject
from tests.server.proxy import Proxy
from tests.shop import Shop


def test_the_client_refuses_what_it_cannot_send(shop):
    id = shop.refund().id
    with pytest.raises(UsageError, match="larger than the limit"):
        shop.reviewer.service.ask(Reject(id, "x" * wire.BODY_LIMIT))
    with pytest.raises(UsageError, match="cannot be sent as JSON"):
        shop.reviewer.service.ask(Reject(id, object()))


def test_a_call_that_this_process_approved_runs_without_being_read_again(served):
    asked = []
    with Proxy(served.server.port, lambda method, path, body: asked.append(method)) as proxy:
        served.url = proxy.url
        shop = Shop(served)
        id = shop.refund().id
        asked.clear()
        shop.reviewer.approve(id).arguments["amount"] = 1
        assert shop.gate.resume(id).result == "refunded 340"
    assert asked == ["POST"] * 3


def test_a_call_that_was_cancelled_after_its_approval_here_does_not_run(shop):
    id = shop.refund().id
    shop.reviewer.approve(id)
    shop.reviewer.cancel(id)
    assert (shop.gate.resume(id).status, shop.effects) == ("cancelled", [])
