from tests.adapters.loop.apis import Call
from tests.adapters.loop.test_suspending import REFUND, wake


def test_a_judged_turn_is_suspended_only_for_a_person_and_woken_once(chat, judge):
    shop = chat.shop
    shop.deployment.apply(judge.policy())
    assert not chat.step(Call("email", {"text": "Hello."}), suspend=True).suspended
    assert wake(chat) == []
    calls = (
        Call("email", {"text": "Looking."}),
        Call("refund", REFUND),
        Call("email", {"text": "!"}),
    )
    turn = chat.step(*calls, suspend=True)
    assert (turn.suspended, len(turn.waiting), wake(chat)) == (True, 2, [])
    shop.approve_all()
    assert (len(wake(chat)), wake(chat)) == (1, [])
    assert [effect[1] for effect in shop.effects] == ["Hello.", "Looking.", "7", "!"]
