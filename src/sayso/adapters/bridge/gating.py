"""From a framework's call to its answer: a result, a message, or the word to suspend.

A framework's resume value is never read. Resuming only repeats the call, and the store answers.
"""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from sayso.adapters.bridge.answers import Answer, answer_to
from sayso.adapters.bridge.calls import Execute, FrameworkCall, entered_run, run_id
from sayso.adapters.bridge.framework_tools import Classification, FrameworkTool, FrameworkTools
from sayso.adapters.bridge.late_calls import REPEATED_BELOW, action_of, repeated_by
from sayso.adapters.bridge.standings import text_for
from sayso.adapters.bridge.turn_order import CallProgress, TurnOrder
from sayso.agent import execution, handover, waiting
from sayso.agent.flows import Flow, caller_loop
from sayso.agent.gate import Gate
from sayso.agent.prepared_calls import ToolRequest, prepare
from sayso.agent.run import Run
from sayso.agent.store_watch import FOREVER
from sayso.agent.tool import Tool
from sayso.agent.typed_results import typed
from sayso.core.action import Action
from sayso.core.conversation import ToolCall
from sayso.core.errors import NotFound, UsageError
from sayso.core.outcome import Outcome
from sayso.core.results import TypedResult
from sayso.core.status import FINAL, UNDECIDED, Status
from sayso.core.text import suggestion
from sayso.requests.actions import GetAction
from sayso.requests.execution import Collect


class Options(TypedDict, total=False):
    tools: Mapping[str, Classification]
    """Rules by tool name or glob."""
    wait: float | None
    """Seconds to wait for a person. By default: until the deadline, or with `suspend`, not."""
    suspend: bool
    """Suspend the framework's run when the wait is over, instead of telling the model so."""
    reasoning: bool
    """Add a `reasoning` field to each tool's schema. On by default."""
    confidence: bool
    ungated: Collection[str]
    """Hosted tools that may run although sayso cannot intercept them."""
    resumable: Collection[str]
    """Names or globs of tools that have no effect of their own before they suspend the run."""


class Bridge:
    def __init__(self, gate: Gate, **options: Unpack[Options]) -> None:
        if not isinstance(gate, Gate):
            raise UsageError(f"An adapter takes a sayso.Gate, not a {type(gate).__name__}.")
        for option in options.keys() - Options.__annotations__.keys():
            hint = suggestion(option, Options.__annotations__)
            raise UsageError(f"An adapter has no option '{option}'.{hint}")
        for flag in ("suspend", "reasoning", "confidence"):
            if type(options.get(flag, False)) is not bool:
                raise UsageError(f"`{flag}` takes True or False.")
        self.gate, self.options = gate, options
        self.suspends = options.get("suspend", False)
        self.tools = FrameworkTools(
            options.get("tools", {}),
            options.get("ungated", ()),
            options.get("resumable", ()),
            reasoning=options.get("reasoning", True),
            confidence=options.get("confidence", False),
        )
        if self.tools.has_secrets:
            gate.require_key()
        self._wait = options.get("wait")
        waiting.until(self._wait)
        self._order = TurnOrder(gate)
        self._stops: dict[tuple[str, str | None], str | None] = {}

    def run(self, id: object, on_behalf_of: str | None = None) -> Run:
        """The run that the application entered, or else the one for the framework's own id."""
        return entered_run(self.gate) or self.gate.run(run_id(id), on_behalf_of=on_behalf_of)

    def hidden(self, entries: Mapping[str, FrameworkTool]) -> set[str]:
        """Which of these the model is not offered. The framework keeps them, to refuse a call."""
        if self._must_ask(entries):
            self.gate.hidden(entry.tool.spec for entry in entries.values())
        return self._last_hidden(entries)

    async def ahidden(self, entries: Mapping[str, FrameworkTool]) -> set[str]:
        if self._must_ask(entries):
            return await asyncio.to_thread(self.hidden, entries)
        return self._last_hidden(entries)

    def _must_ask(self, entries: Mapping[str, FrameworkTool]) -> bool:
        """Each model request needs the list, and should not wait for the store each time."""
        return not self.gate.remembers_hidden(entry.tool.name for entry in entries.values())

    def _last_hidden(self, entries: Mapping[str, FrameworkTool]) -> set[str]:
        return {name for name, entry in entries.items() if self.gate.was_hidden(entry.tool.spec)}

    def answer(
        self,
        call: FrameworkCall,
        execute: Execute | None,
        stored: Callable[[Any], TypedResult] = typed,
    ) -> Flow[Answer]:
        """Propose the call, wait as the options say, and run it if it may run.

        Without `execute` it stops short of running, and says only whether to suspend.
        """
        progress = self._order.progress_of(call, call.id)
        progress.enter(call)
        try:
            return (yield from self._answer(call, progress, execute, stored))
        finally:
            progress.leave(call)

    def _answer(
        self,
        call: FrameworkCall,
        progress: CallProgress,
        execute: Execute | None,
        stored: Callable[[Any], TypedResult],
    ) -> Flow[Answer]:
        tool = call.tool
        if execute:
            tool = call.bound(self, execute, stored, progress.mark_proposed)
        elif not tool.stager:
            tool = tool.bound_to(None)
        outcome = yield from self._propose(call, tool, progress)
        progress.stored = True
        if tool.stager and not tool.call and outcome.action.stageable:
            # This hook only asks whether to suspend, and the reviewer has to see the effect.
            outcome = Outcome((yield from execution.stage(call.run, outcome.action, tool)))
        progress.mark_proposed()
        action, waits_for = outcome.action, None
        if not (execute or action.settled):
            progress.queued = action.id
        if outcome.exception is None and (action.claimable or not action.settled):
            self._order.attended.append(action.id)
            try:
                outcome, waits_for = yield from self._wait_and_run(call, action, tool)
            finally:
                self._order.attended.remove(action.id)
        elif action.staged and action.status in FINAL and not self.gate.tool_for(action):
            # It ended while the run was suspended, and no worker has its stager.
            yield from execution.discard(call.run, action, tool)
        if outcome.settled:
            self.gate.unheard.pop(action.id, None)
        if outcome.stop:
            self._stops[call.run.key] = outcome.user_message
        if outcome.exception and outcome.status is Status.FAILED and action.read_only:
            progress.failed_reads += 1
        return answer_to(call, outcome, waits_for)

    def _propose(self, call: FrameworkCall, tool: Tool, progress: CallProgress) -> Flow[Outcome]:
        run = call.run
        queued, progress.queued = progress.queued, None
        action = action_of(run, [queued] if queued else repeated_by([call.id]))
        if action and action.tool == tool.name:
            if action.status in FINAL and not action.delivered:
                action = handover.current.get().ask(self.gate.service, Collect(action.id))
            return waiting.outcome_of(action, tool)
        may_be_elsewhere = call.resumed and self.suspends and not progress.stored
        if may_be_elsewhere and (action := self._order.in_another_run(call)):
            raise _resumed_elsewhere(action)
        run.transcript.hide(self.tools.secrets_in(call.conversation))
        for missing in (yield from self._order.wait_to_propose(call)):
            yield from self._note_missing(call, missing)
        # Under its own id, a framework's retry of a stored read would only replay the failure.
        id = f"{call.id} (retry {progress.failed_reads})" if progress.failed_reads else call.id
        given, reasoning, confidence = call.sent
        request = ToolRequest(tool, given, id, reasoning, confidence)
        prepared = yield from prepare(run, request, call.conversation or None, call.turn)
        return (yield from waiting.propose(run, prepared, True, None))

    def _note_missing(self, call: FrameworkCall, missing: ToolCall) -> Flow[None]:
        """Log a call that never came to the gate, since later calls may be counting on it."""
        entry = self.tools.refusing(missing.name, "the framework did not pass it on")
        request = ToolRequest(entry.tool, {}, f"{missing.id} (skipped)")
        prepared = yield from prepare(call.run, request, call.conversation, call.turn)
        yield from waiting.propose(call.run, prepared, False, None)

    def _wait_and_run(
        self, call: FrameworkCall, action: Action, tool: Tool
    ) -> Flow[tuple[Outcome, str | None]]:
        """The outcome, and the id of the action that the run has to suspend for, if any."""
        run, gate = call.run, self.gate
        action = yield from waiting.judged(run, action, tool)
        has_worker = gate.tool_for(action) is not None
        # No worker can run a framework's own tool, so its turn waits even in an async queue.
        holds = action.status is not Status.HANDED_OFF and (action.holds_turn or not has_worker)
        can_suspend = holds and call.can_suspend and call.outer_tools_can_resume()
        suspends = can_suspend and self.suspends
        ends = waiting.until(self._wait)
        if ends is None:
            ends = FOREVER if holds and not suspends else 0

        holder = yield from self._order.wait_to_run(call, action, ends)
        if holder:
            ends = 0
            # The earlier call's tool has suspended the run itself, so this call suspends too.
            suspends |= can_suspend and holder.attempts > 0
        if tool.call:
            outcome = yield from waiting.follow(run, action, tool, ends, run.on_hold)
            if outcome.status is Status.RUNNING:
                outcome = yield from waiting.follow(run, outcome.action, tool, FOREVER)
        else:
            if action.status in UNDECIDED:
                action = yield from self._order.next_status(action, ends)
            outcome, suspends = Outcome(action), suspends and bool(holder or not action.claimable)

        if outcome.settled or outcome.exception:
            return outcome, None
        if suspends:
            # The run waits for the earlier call if this one needs no decision that would wake it.
            behind = holder and (has_worker or outcome.status is Status.APPROVED)
            return outcome, holder.id if holder and behind else action.id
        if has_worker and tool.call:
            gate.notices.list_at_exit(outcome.action)
            gate.start_worker(caller_loop.get())
        return outcome, None

    def withdraw(self, run: Run, call_id: str, reason: str) -> None:
        """The framework stopped a call after it was proposed, so nothing should wait for it."""
        for action in self._order.actions(run.info, Status.PENDING, Status.APPROVED):
            if action.call_id == call_id:
                run.cancel(action.id, reason=reason)

    def require_own(self, run: Run, action_ids: Iterable[str]) -> None:
        """Refuse to resume these suspended actions in a run that is not theirs."""
        for id in action_ids:
            with contextlib.suppress(NotFound):  # An id in a history may be forged.
                action = self.gate.service.ask(GetAction(id))
                if not action.delivered and action.run_key != run.info.key(self.gate.name):
                    raise _resumed_elsewhere(action)

    def has_seen(self, call: FrameworkCall) -> bool:
        return self._order.stored(call, call.id)

    def stop_message(self, run: Run) -> str | None:
        """What to tell the user in place of the model's next reply, if the run has to end."""
        return self._stops.pop(run.key, None)

    def texts_for_suspended(
        self, run: Run, calls: Sequence[ToolCall], repeated: Collection[str] = ()
    ) -> dict[str, str]:
        """What to tell the model of suspended calls, when the conversation goes on without them."""
        texts = {
            call.id: f"{call.name} was interrupted. If it is still needed, call it again."
            for call in calls
        }
        latest = {
            a.call_id: a for a in reversed(self._order.actions(run.info)) if a.call_id in texts
        }
        return texts | {
            id: REPEATED_BELOW if a.id in repeated else text_for(self._delivered(a))
            for id, a in latest.items()
        }

    def _delivered(self, action: Action) -> Action:
        """Record that the model has the outcome, so that the same call again is a new one."""
        if action.settled:
            self.gate.unheard.pop(action.id, None)
        if action.status in FINAL and not action.delivered:
            return self.gate.service.ask(Collect(action.id))
        return action


def _resumed_elsewhere(action: Action) -> UsageError:
    """Proposing the call again would ask twice, and without its run's tenant and customer."""
    tenant = f", tenant={action.run.tenant!r}" if action.run.tenant else ""
    return UsageError(
        f"This call of {action.tool} was suspended in another run, as {action.id}. "
        f"Resume it inside `with gate.run({action.run.id!r}{tenant}):`."
    )
