"""Every kind of waiter rides out a store that is away for a moment."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.adapters.bridge.turn_order import TurnOrder
from sayso.agent.flows import drive
from sayso.agent.store_watch import FOREVER
from sayso.core.errors import StoreUnavailable
from sayso.requests.actions import GetAction
from tests.helpers import eventually


def fail_reads(gate, count):
    """Make the next reads of an action fail. Returns a list that fills with them."""
    failed, ask = [], gate.service.ask

    def failing(request):
        if isinstance(request, GetAction) and len(failed) < count:
            failed.append(request)
            raise StoreUnavailable("The database is restarting.")
        return ask(request)

    gate.service.ask = failing
    return failed


def test_a_call_that_waits_for_an_earlier_one_of_its_turn_outlasts_an_outage(sync_shop):
    earlier = sync_shop.refund().action
    failed = fail_reads(sync_shop.gate, 1)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(drive, TurnOrder(sync_shop.gate).next_status(earlier, FOREVER))
        eventually(lambda: failed)
        sync_shop.reviewer.reject(earlier.id)
        assert waiting.result().status == "rejected"


def test_an_outage_that_lasts_past_the_wait_is_raised(sync_shop):
    action, watch = sync_shop.refund().action, sync_shop.gate.watch()
    fail_reads(sync_shop.gate, FOREVER)
    with pytest.raises(StoreUnavailable):
        drive(watch.next_state(action.id, 0, None))
    watch.close()
