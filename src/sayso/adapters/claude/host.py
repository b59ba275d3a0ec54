"""Answer a host's hook events. The host runs the tool, so "allow" is sent only after a claim."""

import os
import time
from contextlib import closing
from typing import TypeVar

from msgspec.structs import replace

from sayso.adapters.claude import history
from sayso.adapters.claude.events import HostEvent, Reply, decision
from sayso.agent import handover
from sayso.agent.flows import Flow
from sayso.agent.sightings import asking
from sayso.agent.store_watch import StoreWatch
from sayso.connect import connect, is_server, resolve
from sayso.core import as_sent
from sayso.core.action import Action
from sayso.core.conversation import ChatMessage, Excerpt
from sayso.core.errors import Conflict, UsageError
from sayso.core.ids import key_of, new_token
from sayso.core.model_messages import edits_told
from sayso.core.outcome import Outcome
from sayso.core.principal import Principal, Role
from sayso.core.results import storable
from sayso.core.secrets import NO_SECRETS
from sayso.core.status import FINAL, Code, Status
from sayso.core.text import clip
from sayso.requests.actions import ListActions
from sayso.requests.calls import Call, LogRead, Propose
from sayso.requests.execution import Claim, Collect, Ending, Finish
from sayso.requests.protocol import Request

T = TypeVar("T")
WAIT = 45.0
"""Together with `GRACE`, this is less than the 60 seconds that the SDK gives a hook by default."""
GRACE = 10.0
"""How long after the wait a hook denies, whatever it is stuck in."""
HOST_MARGIN = 30
"""How long after the wait the host is told to give up on the hook."""
# The hook exits, so nothing renews the lease. A result that comes after it is still accepted.
_LEASE = 1800.0
_AGAIN = "Do not say that it is done, and do not try another way to do it."
_WAITING = (
    "{tool} is waiting for {whom} (action {id}) and has not run. Make exactly the "
    "same call again to go on waiting: it runs once, when it has been approved. " + _AGAIN
)
_HANDED_OFF = (
    "Only a person may do this, so {tool} has not run. It was handed to one (action {id}). Make "
    "exactly the same call later to get their result. " + _AGAIN
)
_RUNNING = "The same call is already running (action {id}), so it was not started again."


class Host:
    def __init__(
        self, url: str | None, token: str | None, wait: float, project: str | None = None
    ) -> None:
        url = url or os.environ.get("SAYSO_URL")
        if not (url and is_server(resolve(url))):
            raise UsageError(
                "An agent with a shell could edit a database, so this needs a sayso server: "
                "give its http(s):// URL, or set SAYSO_URL."
            )
        self._service = connect(url, Principal("", Role.AGENT), token=token)
        self._wait = wait
        self._folders = {
            "home": os.path.expanduser("~"),
            **({"project": project} if project else {}),
        }
        """They are this machine's, which is the one that has the host's files."""

    def answer(self, event: HostEvent) -> Flow[Reply]:
        if event.hook_event_name == "PreToolUse":
            return (yield from self._decide(event))
        self._record(event)
        return {}

    def _decide(self, event: HostEvent) -> Flow[Reply]:
        ends = time.monotonic() + self._wait
        # The prefix lets the event with the result find this claim. The token makes it single-use.
        executor = _executor_prefix(event) + new_token()
        call = _call(event, history.recent(event), self._folders)
        action = asking(self._ask, Propose(call, executor, _LEASE))
        if action is None:
            return {}  # It is read-only, and the host's own permissions still apply.
        if action.executor != executor:
            action = yield from self._claim(action, executor, ends)
        if action.status is Status.RUNNING and action.executor == executor:
            return _allowed(event, action)
        if action.status in FINAL and not action.delivered:
            action = self._ask(Collect(action.id))
        return _denied(Outcome(action))

    def _ask(self, request: Request[T]) -> T:
        """A claim is given up if the host has stopped waiting for the word to run."""
        return handover.current.get().ask(self._service, request)

    def _claim(self, action: Action, executor: str, ends: float) -> Flow[Action]:
        with closing(StoreWatch(self._service)) as watch:
            while True:
                if action.claimable:
                    action = self._ask(Claim(action.id, executor, _LEASE)).action
                may_run = action.status in (Status.PENDING, Status.APPROVED)
                # The wait is for people, so the judge may have a part of the grace too.
                until = ends + GRACE / 2 if action.awaits_opinion else ends
                if not may_run or time.monotonic() >= until:
                    return action
                action = yield from watch.next_state(action.id, until, action.due_at)

    def _record(self, event: HostEvent) -> None:
        failed = event.hook_event_name == "PostToolUseFailure"
        error = clip(event.error or "no cause was given", 16384) if failed else None
        result = storable(event.tool_response, NO_SECRETS)
        started = (Status.RUNNING, Status.UNKNOWN)
        asked = ListActions(started, tool=event.tool_name, run_id=event.run.id, limit=1000)
        for action in self._service.ask(asked).actions:
            if action.executor and action.executor.startswith(_executor_prefix(event)):
                ending: Ending = "may_have_run" if failed else "succeeded"
                self._service.ask(Finish(action.id, action.executor, ending, result, error))
                return
        try:
            self._service.ask(LogRead(_call(event, [], self._folders), result, error))
        except UsageError:
            raise Conflict(f"No call of {event.tool_name} is waiting for this result.") from None


def _executor_prefix(event: HostEvent) -> str:
    return key_of(event.tool_use_id)[:24]


def _call(event: HostEvent, messages: list[ChatMessage], folders: dict[str, str]) -> Call:
    """A caller with no `folders` lacks the host's files, so it must not be asked about paths."""
    return Call(
        run=replace(event.run, metadata=event.run.metadata | folders),
        sightings={} if folders else None,
        call_id=event.tool_use_id,
        tool=event.tool,
        arguments=event.arguments,
        reasoning=history.reasoning(event, messages),
        conversation=Excerpt(tuple(messages)) if messages else None,
    )


def _allowed(event: HostEvent, action: Action) -> Reply:
    reason = f"Approved by {action.decided_by}." if action.decided_by else action.rule
    if not action.edited:
        return decision("allow", reason)
    edited = event.tool_input | as_sent.sent(action.arguments, action.as_sent)
    told = edits_told(action).strip()
    return decision("allow", reason, updatedInput=edited, additionalContext=told)


def _denied(outcome: Outcome) -> Reply:
    """The usual messages say not to call again. Here the model has to, or nothing will run."""
    reason = outcome.message
    if outcome.code is Code.SUCCEEDED:
        reason = f"This call has run already (action {outcome.id}). Its result: {reason}"
    elif not outcome.settled:
        words = {Status.RUNNING: _RUNNING, Status.HANDED_OFF: _HANDED_OFF}.get(outcome.status)
        whom = "a check" if outcome.action.awaits_opinion else "a person's approval"
        reason = (words or _WAITING).format(tool=outcome.action.tool, id=outcome.id, whom=whom)
    reply = decision("deny", clip(reason, 8000))
    return (
        {**reply, "continue": False, "stopReason": outcome.user_message} if outcome.stop else reply
    )


def failure_message(event_name: object, cause: str) -> str:
    """What the model is told when the hook itself fails."""
    if event_name in ("PostToolUse", "PostToolUseFailure"):
        return f"The tool ran, but its result was not recorded. Do not run it again. {cause}"
    return f"The call was denied, because it could not be checked. {cause}"
