"""What the events of a call count as. The rates go by this, and so does a list of their calls."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from sayso.core.action import Action, Basis, Kind
from sayso.core.events import Event
from sayso.core.query import Conclusion
from sayso.core.status import Code
from sayso.core.transitions import Move

SPOT_PASSED, SPOT_FAILED = "spot_passed", "spot_failed"
RAN = (Move.SUCCEED, Move.FAIL, Move.CONFIRM)
DECIDED = (Move.APPROVE, Move.REJECT, Move.COMPLETE)
ANSWERS: dict[str, Conclusion] = {Move.ACCEPT: "confirmed", Move.DECLINE: "declined"}


class Counted(NamedTuple):
    ending: Conclusion
    at: float
    actor: str


def decision(event: Event, action: Action, chain: Callable[[], list[Event]]) -> Conclusion | None:
    """Go by the log, since an edit may have been undone, or the call approved twice."""
    if event.type != Move.APPROVE:
        return "rejected" if event.type == Move.REJECT else "completed"
    if action.revision == 1:
        return "approved"
    events = chain()
    if event.call_digest != events[0].call_digest:
        return "edited"
    again = any(e.type == Move.APPROVE and e.number < event.number for e in events)
    return None if again else "approved"


def of_requester(event: Event, action: Action) -> Conclusion | None:
    """What a requester did is counted apart, and says nothing of whether the agent was right."""
    if event.type == Move.EXPIRE and action.went_unanswered:
        return "unanswered"
    return ANSWERS.get(event.type)


def without_decision(action: Action) -> Conclusion | None:
    """What a call with side effects counts as, if it ran with no decision of its own."""
    if action.read_only or action.basis in (None, Basis.PERSON, Basis.REQUESTER):
        return None
    return "planned" if action.basis is Basis.PLAN else "automatic"


def is_first_try(event: Event, action: Action, chain: Callable[[], list[Event]]) -> bool:
    """A call that is tried again ends more than once, and is still one call."""
    return action.attempts < 2 or not any(
        e.type == Move.FAIL and e.number < event.number for e in chain()
    )


def expired_at(event: Event, action: Action) -> float | None:
    """With no daemon, the event is written only when someone next looks, so it is dated back."""
    return (action.asked_at or event.at) if action.code is Code.APPROVAL_TIMEOUT else None


def counted(action: Action, chain: list[Event]) -> Iterator[Counted]:
    for event in chain if action.kind is Kind.CALL else ():
        if answer := of_requester(event, action):
            yield Counted(answer, event.at, event.actor)
        elif event.type in DECIDED and (ending := decision(event, action, lambda: chain)):
            yield Counted(ending, event.at, event.actor)
        elif event.type in RAN and (ending := without_decision(action)):
            if is_first_try(event, action, lambda: chain):
                yield Counted(ending, event.at, event.actor)
        elif event.type == Move.EXPIRE and (at := expired_at(event, action)):
            yield Counted("expired", at, event.actor)
        elif event.type in (SPOT_PASSED, SPOT_FAILED):
            ok = event.type == SPOT_PASSED
            yield Counted("spot_passed" if ok else "spot_failed", event.at, event.actor)
