"""Answer a host's hook events. The host runs the tool, so "allow" is sent only after a claim."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

from sayso.adapters.claude.events import HostEvent, Reply
from sayso.adapters.claude.history import Histories, History
from sayso.adapters.claude.terms import GRACE, OWN, decision
from sayso.agent import handover
from sayso.agent.flows import Flow
from sayso.agent.store_watch import StoreWatch
from sayso.core.action import Action, Basis
from sayso.core.arguments import canonical
from sayso.core.errors import Conflict, MissingKey, Unexamined, UsageError
from sayso.core.ids import key_of, new_token
from sayso.core.model_messages import edits_told
from sayso.core.outcome import Outcome
from sayso.core.results import as_text
from sayso.core.status import FINAL, Code, Status
from sayso.core.text import clip
from sayso.requests.actions import ListActions
from sayso.requests.calls import Call, LogRead, Propose
from sayso.requests.execution import Claim, Collect, Ending, Finish, GetArguments
from sayso.requests.protocol import Request
from sayso.service.actions.credential_masks import masked
from sayso.service.local import LocalService
from sayso.store import lists

T = TypeVar("T")
# The host runs the tool, so nothing renews the lease. A later result is still accepted.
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
_UNREPORTED = "Claude Code refused the call, or its report was lost. It told the model: "
_MAY_RUN = (Status.PENDING, Status.APPROVED)


class Host:
    """Of one event. `admit` checks the agent's token, and gives the service that acts for it."""

    def __init__(
        self, admit: Callable[[], LocalService], histories: Histories, wait: float
    ) -> None:
        self._admit, self._histories, self._wait = admit, histories, wait
        self._service = admit()

    def answer(self, event: HostEvent) -> Flow[Reply]:
        self._service = self._service.lending(event.arguments)
        match event.hook_event_name:
            case "PreToolUse":
                return (yield from self._decide(event))
            case "PermissionRequest":
                return self._vouch(event)
            case "PostToolBatch":
                self._end_unreported(event)
            case _:
                self._record(event)
        return {}

    def _decide(self, event: HostEvent) -> Flow[Reply]:
        ends = time.monotonic() + self._wait
        session, history = (self._service.caller, event.run.id), History()
        if event.relayed:
            history, tail = self._histories.get(session), event.relayed.transcript
            if tail is None or tail.asked > history.end:
                return {OWN: {"transcript": history.end}}
            self._histories.put(session, history := history.extended(tail))
        # The prefix lets the event with the result find this claim. The token makes it single-use.
        executor = _executor_prefix(event.tool_use_id) + new_token()
        try:
            action = self._ask(Propose(_call(event, history), executor, _LEASE))
        except Unexamined as wanted:
            return {OWN: {"paths": wanted.paths}}
        if action is None:
            return {}  # It is read-only, and the host's own permissions still apply.
        if history.unstored:
            self._histories.put(session, history.stored())
        if action.executor != executor:
            action = yield from self._claim(action, executor, ends)
        if action.status is Status.RUNNING and action.executor == executor:
            return self._allowed(event, action)
        if event.relayed and action.status in _MAY_RUN:
            return _denied(Outcome(action)) | {OWN: {"waits": True}}
        if action.status in FINAL and not action.delivered:
            action = self._ask(Collect(action.id))
        return _denied(Outcome(action))

    def _allowed(self, event: HostEvent, action: Action) -> Reply:
        reason = f"Approved by {action.decided_by}." if action.decided_by else action.rule
        if not action.edited:
            if (action.tool, action.basis) == ("ExitPlanMode", Basis.PERSON):
                # The host takes a tool's own dialog as answered only if it is given the input.
                return decision("allow", reason, updatedInput=event.tool_input)
            return decision("allow", reason)
        edited = event.tool_input | self._service.ask(GetArguments(action.id))
        told = edits_told(action).strip()
        return decision("allow", reason, updatedInput=edited, additionalContext=told)

    def _ask(self, request: Request[T]) -> T:
        """A claim is given up if the host has stopped waiting for the word to run."""
        return handover.current.get().ask(self._service, request)

    def _claim(self, action: Action, executor: str, ends: float) -> Flow[Action]:
        with closing(StoreWatch(self._service)) as watch:
            while True:
                if action.claimable:
                    self._admit()  # The token may have been revoked during the wait.
                    action = self._ask(Claim(action.id, executor, _LEASE)).action
                # The wait is for people, so the judge may have a part of the grace too.
                until = ends + GRACE / 2 if action.awaits_opinion else ends
                if action.status not in _MAY_RUN or time.monotonic() >= until:
                    return action
                action = yield from watch.next_state(action.id, until, action.due_at)

    def _vouch(self, event: HostEvent) -> Reply:
        """Answer the host's own question, if a person has approved this very call in sayso.

        The question names no call id. Of a call that needed nobody, it is left to the host's user.
        """
        for action in self._started(event, Status.RUNNING):
            if (action.tool, action.basis) == (event.tool_name, Basis.PERSON):
                try:
                    approved = self._service.ask(GetArguments(action.id))
                except MissingKey:
                    continue  # It was not given this call's credential, so it is another call.
                if canonical(approved) == canonical(event.arguments):
                    # With `updatedInput`, a tool that asks its user would run with no answer.
                    said = {"behavior": "allow"}
                    fields = {"hookEventName": event.hook_event_name, "decision": said}
                    return {"hookSpecificOutput": fields}
        return {}

    def _record(self, event: HostEvent) -> None:
        failed = event.hook_event_name == "PostToolUseFailure"
        error = (event.error or "no cause was given") if failed else None
        result = event.tool_response
        started = self._started(event, Status.RUNNING, Status.UNKNOWN)
        if action := _claimed_for(event.tool_use_id, started):
            return self._finish(action, "may_have_run" if failed else "succeeded", result, error)
        request_id = event.relayed.id if event.relayed else new_token()
        try:
            self._service.ask(LogRead(_call(event, History()), result, error, request_id))
        except UsageError:
            # The relay sends a result again if the reply was lost.
            latest = self._service.ask(ListActions(run_id=event.run.id)).actions
            if not _claimed_for(event.tool_use_id, latest):
                cause = f"No call of {event.tool_name} is waiting for this result."
                raise Conflict(cause) from None
        return None

    def _end_unreported(self, event: HostEvent) -> None:
        """The turn is over, so a call that is still running will get no report.

        Only its words tell the host's refusal from a result whose report was lost on the way.
        """
        running = self._started(event, Status.RUNNING)
        for call in event.tool_calls:
            if action := _claimed_for(call.tool_use_id, running):
                self._service = self._service.lending(call.tool_input)
                error = _UNREPORTED + as_text(masked(call.tool_response))
                self._finish(action, "may_have_run", None, error)

    def _started(self, event: HostEvent, *statuses: Status) -> list[Action]:
        """These are found by their status, since walking the run would slow as a session grows."""
        agent, run = self._service.caller.name, event.run.id
        where = lists.Filter(statuses, agent=agent, tool=event.tool_name or None, naming=run)
        return [one for one in lists.every(self._service.store, where) if one.run.id == run]

    def _finish(self, action: Action, ending: Ending, result: object, error: str | None) -> None:
        assert action.executor
        self._service.ask(Finish(action.id, action.executor, ending, result, error))


def _executor_prefix(call_id: str) -> str:
    return key_of(call_id)[:24]


def _claimed_for(call_id: str, actions: list[Action]) -> Action | None:
    prefix = _executor_prefix(call_id)
    return next((one for one in actions if (one.executor or "").startswith(prefix)), None)


def _call(event: HostEvent, history: History) -> Call:
    return Call(
        run=event.run,
        call_id=event.tool_use_id,
        tool=event.tool,
        arguments=event.arguments,
        reasoning=history.reasoning(event),
        conversation=history.excerpt,
        sightings=event.relayed.sightings if event.relayed else None,
    )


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
