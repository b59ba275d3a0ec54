"""The judge's words are conversation, so a channel carries them only if asked."""

import pytest

from tests.helpers import eventually
from tests.judges import WRONG
from tests.notify.test_messages import EVERYWHERE, everything


@pytest.mark.parametrize("wanted", [0, 1])
def test_a_channel_tells_of_an_objection_and_quotes_it_only_if_asked(shop, services, judge, wanted):
    channels = services.policy(*EVERYWHERE, options=f"conversation = {wanted}")
    shop.deployment.apply(f"{channels}\n{judge.policy()}")
    judge.answer = WRONG
    first = shop.refund(call_id="first").id
    eventually(lambda: shop.action(first).opinion)
    shop.deliver()
    for sent in everything(services):
        assert "The judge objects: 85%" in sent or '"wrong": 0.85' in sent
        assert (WRONG["why"] in sent) == bool(wanted)

    # Nor do they come through a rejection for that reason, or through the call's repeat.
    shop.deployment.reviewer("billing").reject(first, WRONG["why"])
    shop.gate.resume(first)
    shop.refund(call_id="again")
    shop.deliver()
    assert [WRONG["why"] in sent for sent in everything(services)] == [bool(wanted)] * 4


def test_an_objection_joins_the_message_in_slack(shop, services, judge):
    shop.deployment.apply(f"{services.policy('slack')}\n{judge.policy()}")
    judge.answer = WRONG
    judge.free.clear()
    id = shop.refund().id
    shop.deliver()
    assert "Refund $340" in repr(services.slack.messages)
    assert "judge" not in repr(services.slack.messages)
    judge.free.set()
    eventually(lambda: shop.action(id).opinion)
    shop.deliver()
    assert len(services.slack.messages) == 1
    assert "The judge objects" in repr(services.slack.messages)
