import pytest

from sayso import SaysoError
from sayso.cards.status_words import reads_as_error
from sayso.requests.timelines import GetTimeline
from tests.shop import Shop


def talk(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def told(reviewer, **options):
    found = reviewer.service.ask(GetTimeline("support", "ticket", **options))
    return [([m.text for m in step.said], step.action.id) for step in found.steps], found.earlier


def test_each_step_has_what_was_said_since_the_last_and_sub_runs_are_in_their_place(sync_shop):
    shop, other = sync_shop, sync_shop.deployment.gate("billing")
    other.tool(lambda: None, name="pay")
    said = ["Refund me", "Sure?", "yes", "Shipping too?", "yes"]
    first = shop.refund(1, context=talk(*said[:3])).id
    below = other.run("payout", parent=shop.run).call("pay", context=talk("Pay out"), wait=0).id
    other.run("ticket").call("pay", wait=0)
    second = shop.refund(2, context=talk(*said, "Shipping"), reasoning="Shipping").id
    steps = [(said[:3], first), (["Pay out"], below), (said[3:], second)]
    assert told(shop.reviewer) == (steps, None)
    latest, earlier = told(shop.reviewer, limit=2)
    assert latest == [steps[1], (said, second)]
    assert told(shop.reviewer, cursor=earlier) == (steps[:1], None)


def test_a_reviewer_reads_nothing_of_another_queue(served):
    served.apply('[queues.payments]\nowner = "ana"\n[tools.refund]\nqueue = "payments"')
    shop = Shop(served)
    shop.refund(context=talk("For payments only"))
    with pytest.raises(SaysoError, match="no calls that you may see"):
        told(shop.reviewer)
    id = shop.call("suspend_user", {"user": "u"}).id
    assert told(shop.reviewer) == ([([], id)], None)


@pytest.mark.parametrize(
    ("result", "is_error"),
    [
        ("Error: order not found", True),
        (" ValueError: no", True),
        ('{"error": "no"}', True),
        ({"isError": True}, True),
        ({"error": None, "total": 3}, False),
        ('{"error": null}', False),
        ('{"error": ""}', False),
        ("Errors: 0", False),
        ("Fixed the error: done", False),
        (None, False),
    ],
)
def test_what_reads_as_an_error(result, is_error):
    assert reads_as_error(result) is is_error
