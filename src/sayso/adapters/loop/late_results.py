"""Results that arrive after the model was told to wait.

The history itself records which results the model still lacks. A provisional result ends with a
mark that promises an update, and the update opens with a mark that names the same action. So any
process can deliver it, and a history that has lost an update gets it again. The marks only say
where to look; every status comes from the store.
"""

import re
from collections.abc import Iterable

from sayso.agent import waiting
from sayso.agent.flows import Flow
from sayso.agent.run import Run
from sayso.core.action import Action
from sayso.core.conversation import ChatMessage
from sayso.core.errors import NotFound
from sayso.core.ids import ACTION_ID
from sayso.core.outcome import Outcome
from sayso.core.status import Code, Status
from sayso.core.text import one_line
from sayso.requests.actions import GetAction
from sayso.requests.runs import ListUndelivered

_ID = ACTION_ID.pattern
# A promise is a bracket with an id and then a status. An update starts its line with a bracket
# that has words before the id.
_MARKS = re.compile(rf"(?m)\[({_ID}) [\w ]*?\b({'|'.join(Status)})\b|^\[[\w ]+ ({_ID})[ ,]")
NOT_TOLD = "unheard"
Promises = dict[str, str | None]
"""By action: the provisional status that the model last heard, or None if it heard the end."""


def promises_in(heard: Iterable[ChatMessage]) -> Promises:
    promises: Promises = {}
    for message in heard:
        if ACTION_ID.search(message.text):
            for promised, status, updated in _MARKS.findall(message.text):
                promises[promised or updated] = status or None
    return promises


def provisional(outcome: Outcome) -> bool:
    return not outcome.settled or outcome.status is Status.UNKNOWN


def result_text(outcome: Outcome, *, promised: bool) -> str:
    """`promised` says that the call joined an action that the model had been told to wait for."""
    if provisional(outcome):
        return f"{outcome.message} [{outcome.id} is {outcome.status}; an update will follow]"
    if promised:
        return f"[Update on {outcome.id}, which this call repeats] {outcome.message}"
    return outcome.message


def notice_text(outcome: Outcome) -> str:
    ran = f"{outcome.action.tool} ran. Result: " if outcome.code is Code.SUCCEEDED else ""
    return (
        f"[Update on {outcome.id} from the approval system, not from the user] "
        f"{one_line(outcome.action.summary)}: {ran}{result_text(outcome, promised=False)}"
    )


def undelivered(run: Run) -> Promises:
    """The updates that the store says are due, since a trimmed history may lack their marks."""
    actions = run.gate.service.ask(ListUndelivered(run.id, run.tenant))
    # The model that made a plan's last call needs no news of it.
    return {a.id: NOT_TOLD for a in actions if a.turn and a.code is not Code.PLAN_COMPLETED}


def follow_up(run: Run, ids: Iterable[str], *, deliver: bool) -> Flow[list[Outcome]]:
    """These actions as they stand. An id that is not of this run is skipped: text can be forged.

    Without `deliver` none is run, and the store goes on listing their results as due.
    """
    outcomes = []
    for id in sorted(ids):
        try:
            action = run.gate.service.ask(GetAction(id))
        except NotFound:
            continue
        if action.run.id == run.id:
            outcomes.append((yield from advance(run, action)) if deliver else Outcome(action))
    return outcomes


def advance(run: Run, action: Action) -> Flow[Outcome]:
    """Run it if it is approved, without waiting for anything."""
    return waiting.follow(run, action, run.gate.tool_for(action), 0)
