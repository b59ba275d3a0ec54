import pytest

from sayso.core.errors import UsageError
from sayso.requests import wire
from sayso.requests.decisions import Reject


def test_the_client_refuses_what_it_cannot_send(shop):
    id = shop.refund().id
    with pytest.raises(UsageError, match="larger than the limit"):
        shop.reviewer.service.ask(Reject(id, "x" * wire.BODY_LIMIT))
    with pytest.raises(UsageError, match="cannot be sent as JSON"):
        shop.reviewer.service.ask(Reject(id, object()))
