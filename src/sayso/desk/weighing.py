"""What a call's signals mean for its tier."""

from typing import Any

from msgspec import Struct

from sayso.desk.requests.calls import Call
from sayso.desk.work import Work
from sayso.policy.rulebook import ToolPolicy


class Weighing(Struct, frozen=True):
    score: float | None = None
    signals: dict[str, Any] = {}
    """Stored on the action, and `signals` in conditions. No secret may be among them."""
    doubts: tuple[str, ...] = ()
    """Each sends a call that would have run by itself to a person."""
    reasons: tuple[str, ...] = ()
    low_risk: bool = False
    """The tool is opted in to `review_riskiest`, and this call is outside that share."""


def weigh(
    work: Work, call: Call, shown: dict[str, Any], policy: ToolPolicy, *, explain: bool = False
) -> Weighing:
    """`shown` is the arguments with secrets masked. `explain` asks for the reasons too."""
    confidence, doubts = call.evidence.confidence, call.evidence.doubts
    if confidence is not None and confidence < policy.min_confidence:
        doubts += (f"The agent's confidence is {confidence:.0%}.",)
    return Weighing(doubts=doubts)
