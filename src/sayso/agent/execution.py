"""Claim an action, run its tool once, and record how it ended."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from sayso.agent import descriptions, handover
from sayso.agent.base import BaseRun, entered_runs, running_actions
from sayso.agent.flows import Flow
from sayso.agent.prepared_calls import Prepared
from sayso.agent.results import Returned, run_to_end, stored
from sayso.agent.signature import BaseContext
from sayso.agent.tool import Tool, described, words_of
from sayso.agent.tracing import traced
from sayso.agent.validators import Reading
from sayso.core import as_sent, defaults
from sayso.core.action import Action, Arguments, Preview
from sayso.core.arguments import BadArguments
from sayso.core.errors import (
    FailedResult,
    OutcomeUnknown,
    StoreUnavailable,
    ToolError,
    ToolPaused,
    TryAgain,
)
from sayso.core.ids import new_token
from sayso.core.outcome import Outcome
from sayso.core.reasons import Findings
from sayso.core.results import TypedResult, storable
from sayso.core.status import Code, Status
from sayso.core.text import clip
from sayso.requests.calls import LogRead
from sayso.requests.execution import Claim, Claimed, Discarded, Ending, Finish, GetArguments, Stage

RESULT_PATIENCE = 20.0
T = TypeVar("T")
log = logging.getLogger("sayso")


def read(run: BaseRun, prepared: Prepared) -> Flow[Outcome]:
    """Run a read-only call, and then log it."""
    assert prepared.tool
    hide, value, exception = prepared.transcript.scrubber, None, None
    try:
        call = partial(_call, prepared.tool, prepared.reading, None)
        value, contents, _ = yield from _inside_tool(run, None, call)
        request = LogRead(prepared.call, storable(contents, hide))
    except Exception as error:
        exception = error
        request = LogRead(prepared.call, error=_cause(run, error))
    return Outcome(run.gate.service.ask(request), value, exception)


def claim_and_run(
    run: BaseRun, action: Action, tool: Tool, *, deliver: bool
) -> Flow[Outcome | Claimed]:
    """An outcome if the tool ran here, or else the action as the claim found it."""
    gate, service, executor = run.gate, run.gate.service, new_token()
    if run.info.on_behalf_of != action.run.on_behalf_of:
        run = run.again(action.run)  # It was approved for that person, whoever comes to run it.
    is_other = tool.spec.schema_key != action.schema_key
    if (tool.callables or action.preview) and (action.after or action.turn or is_other):
        # An earlier call may change what the checks look at, so they wait until it has ended.
        # Nor are they given a call that was not meant for this release.
        spec = tool.spec if is_other else None
        probed = service.ask(
            Claim(action.id, executor, tool=spec, probe=True, version=gate.version)
        )
        if probed.held_by or probed.unfit or not probed.action.claimable:
            return probed
    if tool.takes_context:
        yield from run.load_deps(tool, action)
    reading, findings = yield from _check_again(run, action, tool)
    claim = Claim(
        action.id,
        executor,
        gate.leases.length,
        tool.spec,
        action.digest,
        findings,
        version=gate.version,
    )
    if reading and not findings.refusal:
        if action.preview:
            claim = replace(claim, preview=(yield from _look_again(run, action, tool, reading)))
        if action.edited_since_preview:
            unedited = yield from descriptions.unedited_preview(run, tool, reading, action)
            claim = replace(claim, unedited_preview=unedited)
        if action.edited:
            summary = yield from descriptions.summary(run, tool, reading, action.id)
            claim = replace(claim, summary=summary)
    claimed = handover.current.get().ask(service, claim)
    if claimed.action.status is Status.RUNNING and claimed.action.executor == executor:
        assert reading
        return (yield from execute(run, claimed.action, tool, reading, deliver=deliver))
    return claimed


def stage(run: BaseRun, action: Action, tool: Tool) -> Flow[Action]:
    """Stage a call that is with a person already. If that fails, they decide it as it is."""
    assert tool.stager
    yield from run.load_deps(tool, action)
    reading, findings = yield from _check_again(run, action, tool)
    if reading is None or findings.refusal:
        return action
    look = partial(tool.stager.look, reading.values, hide=run.transcript.scrubber)
    preview = None
    try:
        preview = yield from _inside_tool(run, action.id, look)
    except Exception as error:
        log.warning("Could not stage %s: %s", action.id, run.transcript.line(described(error)))
    else:
        action = run.gate.service.ask(Stage(action.id, preview))
    if not action.staged:
        yield from discard(run, replace(action, preview=preview), tool)
    return action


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
        reading = tool.read_again(sent, *tool.with_new_defaults(action, shown, marks))
    except Exception as error:
        return None, Findings(Code.INVALID_ARGUMENTS, run.transcript.line(str(error)))
    findings = reading.findings
    if tool.callables:
        context = run.tool_context(action.id)
        findings = yield from tool.run_checks(reading, context, run.transcript.line)
    return reading, findings


def _look_again(run: BaseRun, action: Action, tool: Tool, reading: Reading) -> Flow[Preview | None]:
    """Today's preview, which the service compares with the one that was approved."""
    if not (action.staged and action.preview and tool.stager):
        return (yield from descriptions.preview(run, tool, reading, action.id))
    try:
        values, hide = tool.copied(reading), run.transcript.scrubber
        look = partial(tool.stager.look_again, values, action.preview, hide=hide)
        return (yield from _inside_tool(run, action.id, look))
    except Exception as error:
        return descriptions.failed_preview(run, error)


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
    leases, own, value, exception = run.gate.leases, handover.current.get(), None, None
    finish = partial(Finish, action.id, action.executor, deliver=deliver)
    own.hold(run.gate.service, action)
    try:
        leases.hold(leases.actions, action.id, action.executor)
        try:
            if action.staging:
                assert tool.stager
                own.start_tool()
                look = partial(tool.stager.look, reading.values, hide=run.transcript.scrubber)
                preview = yield from _inside_tool(run, action.id, look)
                value, request = preview.result, finish("staged", preview=preview)
            else:
                call = partial(_call, tool, reading, own.start_tool)
                returned = yield from _inside_tool(run, action.id, call)
                result, types = stored(returned, run.transcript.scrubber, for_caller=deliver)
                value = returned.value
                value = value.value if isinstance(value, TypedResult) else value
                request = finish("succeeded", result, result_types=types)
        except BaseException as error:
            if not own.tool_is_running:
                raise
            given = error.result if isinstance(error, FailedResult) else None
            result, _ = stored(Returned(given, given), run.transcript.scrubber, for_caller=deliver)
            exception, request = error, finish(_ending(error), result, _cause(run, error))
        finished = _record(own, request)
    finally:
        leases.actions.pop(action.id, None)
    if exception is not None and not isinstance(exception, Exception):
        raise exception
    return Outcome(finished, value, exception)


def _call(
    tool: Tool, reading: Reading, starting: Callable[[], None] | None, context: BaseContext
) -> Flow[Returned]:
    def start() -> Any:
        assert tool.call
        if starting:
            starting()
        return tool.call(reading, context)

    return run_to_end(start, is_async=tool.is_async)


def _inside_tool(run: BaseRun, id: str | None, use: Callable[[BaseContext], Flow[T]]) -> Flow[T]:
    """Make the calls of a running tool belong to its run, and name its action."""
    # The tool gets a run of its own, which names the action from any thread it is passed to.
    own, outer = run.again(run.info), entered_runs.get()
    own.inside = run.enclosing_actions()
    try:
        if id:
            own.inside += (id,)
            running_actions.add(id)
        entered_runs.set((*outer, own))
        return (yield from use(own.tool_context(id)))
    finally:
        try:
            running_actions.discard(id or "")
        finally:
            entered_runs.set(outer)


def _ending(error: BaseException) -> Ending:
    if isinstance(error, ToolPaused):
        return "paused"
    if isinstance(error, ToolError):
        return "try_again" if isinstance(error, TryAgain) else "failed"
    if isinstance(error, OutcomeUnknown) or not isinstance(error, Exception):
        return "unknown"
    return "may_have_run"


def _cause(run: BaseRun, error: BaseException) -> str:
    if isinstance(error, handover.Abandoned):
        return "its caller was cancelled"
    own_words = isinstance(error, ToolError | OutcomeUnknown | FailedResult)
    words = words_of(error) if own_words else described(error)
    return clip(run.transcript.scrubber.text(words), 16384)


def _record(own: handover.Handover, request: Finish) -> Action:
    give_up, pause = time.monotonic() + RESULT_PATIENCE, 0.05
    while True:
        try:
            return own.finish(request)
        except StoreUnavailable as error:
            if time.monotonic() > give_up:
                raise StoreUnavailable(
                    f"{request.id} ran, and its result will be stored as soon as that is possible, "
                    f"if this process stays up. {error}"
                ) from None
        time.sleep(pause := min(pause * 2, 1))


def discard(run: BaseRun, action: Action, tool: Tool) -> Flow[bool]:
    """Clean up after a staged action that has ended. A worker tries again if this fails."""
    try:
        if tool.stager:
            yield from run.load_deps(tool, action)
            yield from tool.stager.discard(run.tool_context(action.id), action.preview)
        run.gate.service.ask(Discarded(action.id))
    except Exception as error:
        log.warning(
            "Could not clean up after %s: %s", action.id, run.transcript.line(described(error))
        )
        return False
    return True
