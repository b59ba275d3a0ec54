"""Calls that the conversation went past while they waited.

Their framework no longer has them open, and only it can run them. So when the run is resumed, the
adapter makes each call again in the model's place, under an id that names its action. The tool gets
a live context, and the model gets an ordinary result.
"""

import contextlib
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sayso.adapters.bridge.standings import text_for
from sayso.agent.run import Run
from sayso.core import as_sent
from sayso.core.action import Action, Arguments, Kind
from sayso.core.errors import NotFound
from sayso.core.ids import ACTION_ID, new_token
from sayso.core.model_messages import is_provisional
from sayso.core.status import Code
from sayso.requests.actions import GetAction
from sayso.requests.runs import ListUndelivered

NOTICE = "[From the approval system, not from the user] A call that was waiting has been decided."
"""Opens the turn, since some APIs take a tool call only after a user's message or a result."""
REPEATED_BELOW = "This call had to wait. It is made again below, and its result is there."
_REPEAT = re.compile(rf"again_({ACTION_ID.pattern})_\w+")


class LateCall(NamedTuple):
    id: str
    tool: str
    arguments: Arguments
    """Only for the history. What runs is the action."""
    action: Action


def due(run: Run, tools: Collection[str], done: Collection[str] = ()) -> list[LateCall]:
    """The run's calls of these tools that can run, or whose end the model has not heard."""
    listed = run.gate.service.ask(ListUndelivered(run.id, run.tenant))
    ready = [action for action in listed if action.undelivered or action.code is Code.APPROVED]
    woken = [action for action in woken_for(run) if action.settled]
    return [
        LateCall(f"again_{id}_{new_token()[:6]}", action.tool, _asked(action), action)
        for id, action in sorted({action.id: action for action in (*woken, *ready)}.items())
        if action.kind is Kind.CALL and action.tool in tools and id not in done
        # The tool would get this run's live context, which must not be another person's.
        if run.info.serves(action.run) or not action.claimable
    ]


def woken_for(run: Run) -> list[Action]:
    """What a running resume handler was woken for, and its model has yet to hear."""
    return [action for action in run.gate.unheard.copy().values() if _is_of(run, action)]


def _is_of(run: Run, action: Action) -> bool:
    return action.run_key == run.info.key(run.gate.name)


def _asked(action: Action) -> Arguments:
    marks = action.proposed_as_sent if action.edited else action.as_sent
    asked: Arguments = as_sent.sent(action.as_proposed, marks)
    return asked


def repeated_by(call_ids: Iterable[str | None]) -> set[str]:
    """The ids of the actions that these calls repeat."""
    return {found[1] for id in call_ids if (found := _REPEAT.fullmatch(id or ""))}


def action_of(run: Run, ids: Iterable[str]) -> Action | None:
    """The first of these that is the run's own. An id in a history may be forged."""
    for id in ids:
        with contextlib.suppress(NotFound):
            if _is_of(run, action := run.gate.service.ask(GetAction(id))):
                return action
    return None


def brought_up_to_date(run: Run, result: object, repeated: Collection[str]) -> str | None:
    """In place of the word that a call waits, if it has ended in another copy of the history."""
    if not (isinstance(result, str) and is_provisional(result)):
        return None
    action = action_of(run, ACTION_ID.findall(result)[:1])
    if action is None or not (action.settled and action.delivered):
        return None
    return REPEATED_BELOW if action.id in repeated else text_for(action)
