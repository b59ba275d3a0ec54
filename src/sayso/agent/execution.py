"""Claim an action, run its tool once, and record how it ended."""

import logging
import time
from functools import partial
from types import GeneratorType
from typing import Any

from msgspec.structs import replace

from sayso.agent.base import BaseRun, entered_runs, running_actions
from sayso.agent.flows import Abandoned, Flow, caller_cancelled, invoke
from sayso.agent.prepared_calls import Prepared
from sayso.agent.signature import BaseContext
from sayso.agent.tool import NOTHING_FOUND, Tool, described, words_of
from sayso.agent.tracing import traced
from sayso.agent.validators import Reading
from sayso.core import as_sent, defaults
from sayso.core.action import Action, Arguments
from sayso.core.arguments import BadArguments
from sayso.core.errors import OutcomeUnknown, StoreUnavailable, ToolError, ToolPaused
from sayso.core.ids import new_token
from sayso.core.outcome import Outcome
from sayso.core.reasons import Findings
from sayso.core.results import TypedResult, storable
from sayso.core.status import Code, Status
from sayso.core.text import clip
from sayso.requests.calls import LogRead
from sayso.requests.execution import Claim, Claimed, Discarded, Ending, Finish, GetArguments

RESULT_PATIENCE = 20.0
_LAZY = frozenset({GeneratorType, map, filter, zip})
log = logging.getLogger("sayso")


def read(run: BaseRun, prepared: Prepared) -> Flow[Outcome]:
    """Run a read-only call, and then log it."""
    assert prepared.tool
    hide, value, exception = prepared.transcript.scrubber, None, None
    try:
        value = yield from _call(run, prepared.tool, prepared.reading, None)
        request = LogRead(prepared.call, storable(value, hide))
    except Exception as error:
        exception = error
        request = LogRead(prepared.call, error=_cause(run, error))
    return Outcome(run.gate.service.ask(request), value, exception)


def claim_and_run(
    run: BaseRun, action: Action, tool: Tool, *, deliver: bool
) -> Flow[Outcome | Claimed]:
    """An outcome if the tool ran here, or else the action as the claim found it."""
    gate, service, executor = run.gate, run.gate.service, new_token()
    if (tool.callables or action.preview) and (action.after or action.turn):
        # An earlier call may change what the checks look at, so they wait until it has ended.
        probed = service.ask(Claim(action.id, executor, probe=True))
        if probed.held_by or not probed.action.claimable:
            return probed
    reading, findings = yield from _check_again(run, action, tool)
    claimed = service.ask(
        Claim(action.id, executor, gate.leases.length, tool.spec, action.digest, findings)
    )
    if claimed.action.status is Status.RUNNING and claimed.action.executor == executor:
        assert reading
        return (yield from execute(run, claimed.action, tool, reading, deliver=deliver))
    return claimed


def _check_again(run: BaseRun, action: Action, tool: Tool) -> Flow[tuple[Reading | None, Findings]]:
    """The tool and the world may have changed since the call was proposed."""
    shown, marks = action.arguments, action.as_sent or {}
    sent = as_sent.sent(shown, marks)
    if action.secret_digest:
        sent = run.gate.service.ask(GetArguments(action.id))
        shown = run.gate.service.ask(GetArguments(action.id, as_judged=True))
        run.transcript.hide([form.get(name) for form in (sent, shown) for name in tool.spec.secret])
    try:
        if action.as_sent is None:
            _refuse_unmarked_defaults(tool, shown)
        reading = tool.read_again(sent, shown, marks)
    except Exception as error:
        return None, Findings(Code.INVALID_ARGUMENTS, run.transcript.line(str(error)))
    findings = NOTHING_FOUND
    if tool.callables:
        context = run.tool_context(action.id)
        findings = yield from tool.run_checks(reading, context, run.transcript.line)
    if action.preview and action.preview.target:
        cause = "Its target has changed since the preview."
        try:
            context = run.tool_context(action.id)
            target = tool.stager and (yield from tool.stager.target(reading.values, context))
        except Exception as error:
            target = None
            cause = f"Its target cannot be read: {run.transcript.line(described(error))}"
        if target != action.preview.target:
            findings = replace(findings, refusal=Code.TARGET_CHANGED, cause=cause)
    return reading, findings


def _refuse_unmarked_defaults(tool: Tool, shown: Arguments) -> None:
    """Format 1 filled defaults in without saying which, and sending one may do harm."""
    maybe = defaults.equal_to_defaults(tool.validator.schema, shown)
    if names := ", ".join(as_sent.noticed(maybe, tool.spec.omissions)):
        raise BadArguments(f"an earlier sayso may have filled in a default of {names}")


@traced("sayso.execute")
def execute(
    run: BaseRun, action: Action, tool: Tool, reading: Reading, *, deliver: bool
) -> Flow[Outcome]:
    """Run a claimed action: against its staging target if it was claimed for that."""
    assert action.executor
    leases, value, exception = run.gate.leases, None, None
    finish = partial(Finish, action.id, action.executor, deliver=deliver)
    leases.hold(leases.actions, action.id, action.executor)
    try:
        if action.staging:
            assert tool.stager
            with _InsideTool(run, action.id) as context:
                preview = yield from tool.stager.stage(
                    reading.values, context, run.transcript.scrubber
                )
            value, request = preview.result, finish("staged", preview=preview)
        else:
            value = yield from _call(run, tool, reading, action.id)
            value, types = value if isinstance(value, TypedResult) else (value, None)
            result = storable(value, run.transcript.scrubber)
            request = finish("succeeded", result, result_types=types)
    except BaseException as error:
        exception, request = error, finish(_ending(error), error=_cause(run, error))
    interrupted = exception is not None and not isinstance(exception, Exception)
    if interrupted or caller_cancelled.get():
        # The caller will not learn the outcome, so a retry must find it and not run again.
        request = replace(request, deliver=False)
    try:
        finished = _record(run, request)
    finally:
        leases.actions.pop(action.id, None)
    if exception is not None and interrupted:
        raise exception
    return Outcome(finished, value, exception)


def _call(run: BaseRun, tool: Tool, reading: Reading, action_id: str | None) -> Flow[Any]:
    assert tool.call
    with _InsideTool(run, action_id) as context:
        value = yield from invoke(partial(tool.call, reading, context))
        # A lazy result does its work when it is read, and that work is part of the call.
        return iter(list(value)) if type(value) in _LAZY else value


class _InsideTool:
    """Make the calls of a running tool belong to its run, and name its action."""

    def __init__(self, run: BaseRun, action_id: str | None) -> None:
        self._run, self._id = run, action_id
        self._outer, self._cancelled = entered_runs.get(), caller_cancelled.get()

    def __enter__(self) -> BaseContext:
        # The tool gets a run of its own, which names the action from any thread it is passed to.
        run = self._run
        own = run.gate.run_of(run.info, run.on_hold)
        own.inside = run.enclosing_actions()
        if self._id:
            own.inside += (self._id,)
            running_actions.add(self._id)
        entered_runs.set((*self._outer, own))
        # The tool hears how its own calls end, even if the tool's caller has been cancelled.
        if self._cancelled != ():
            caller_cancelled.set(())
        return own.tool_context(self._id)

    def __exit__(self, *exception: object) -> None:
        running_actions.discard(self._id or "")
        entered_runs.set(self._outer)
        if self._cancelled != ():
            caller_cancelled.set(self._cancelled)


def _ending(error: BaseException) -> Ending:
    if isinstance(error, ToolPaused):
        return "paused"
    if isinstance(error, ToolError | Abandoned):
        return "failed"
    if isinstance(error, OutcomeUnknown) or not isinstance(error, Exception):
        return "unknown"
    return "may_have_run"


def _cause(run: BaseRun, error: BaseException) -> str:
    if isinstance(error, Abandoned):
        return "its caller was cancelled before it started"
    own_words = isinstance(error, ToolError | OutcomeUnknown)
    words = words_of(error) if own_words else described(error)
    return clip(run.transcript.scrubber.text(words), 16384)


def _record(run: BaseRun, request: Finish) -> Action:
    give_up, pause = time.monotonic() + RESULT_PATIENCE, 0.05
    while True:
        try:
            return run.gate.service.ask(request)
        except StoreUnavailable as error:
            if time.monotonic() > give_up:
                run.gate.leases.keep_sending(replace(request, deliver=False))
                raise StoreUnavailable(
                    f"{request.id} ran, and its result will be stored as soon as that is possible, "
                    f"if this process stays up. {error}"
                ) from None
        time.sleep(pause := min(pause * 2, 1))


def discard(run: BaseRun, action: Action, tool: Tool) -> Flow[bool]:
    """Clean up after a staged action that has ended. A worker tries again if this fails."""
    try:
        if tool.stager:
            yield from tool.stager.discard(run.tool_context(action.id), action.preview)
        run.gate.service.ask(Discarded(action.id))
    except Exception as error:
        log.warning(
            "Could not clean up after %s: %s", action.id, run.transcript.line(described(error))
        )
        return False
    return True
