"""A run is one conversation or job of an agent. Tools and signals are given theirs."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from sayso.agent import framework_contexts, waiting
from sayso.agent.base import BaseRun
from sayso.agent.flows import Flow, adrive, caller_loop, drive, invoke
from sayso.agent.prepared_calls import ToolRequest, prepare
from sayso.agent.sightings import asking
from sayso.agent.signature import BaseContext
from sayso.agent.store_watch import FOREVER
from sayso.agent.tool import Tool
from sayso.core.action import Action, Arguments, Kind
from sayso.core.durations import Duration
from sayso.core.ids import new_token
from sayso.core.outcome import Outcome
from sayso.core.plans import PLAN_TOOL
from sayso.core.status import UNDECIDED
from sayso.requests.calls import Assess, Assessment, Call, Suspension
from sayso.requests.decisions import Cancel
from sayso.requests.runs import CancelRun, Release, Suspend

if TYPE_CHECKING:
    from sayso.agent.gate import Gate

QUESTION_TOOL = "ask_a_person"
GivenArguments = Mapping[str, Any] | str | None


class TurnOptions(TypedDict, total=False):
    context: Sequence[Any] | None
    """The conversation, as chat messages."""
    wait: float | None
    """Seconds. By default a sync call waits for its decision, and any other returns at once."""
    turn: str | None
    """Shared by the calls of one model turn. By default it is read from `context`."""
    checkpoint: Any
    """JSON state, stored with a call that has to wait, for the gate's `on_resume` handler."""


class AskOptions(TurnOptions, total=False):
    call_id: str | None
    reasoning: str | None


class QuestionOptions(AskOptions, total=False):
    queue: str | None
    timeout: Duration | None


class CallOptions(AskOptions, total=False):
    confidence: float | None
    samples: Any


class Run(BaseRun):
    """Made by `gate.run(id)`. It holds no state of its own: any process can make it again."""

    __slots__ = ()
    gate: "Gate"

    def __repr__(self) -> str:
        return f"<Run {self.id!r} of {self.gate.name!r}>"

    @property
    def deps(self) -> Any:
        """What its tools get as `ToolContext.deps`."""
        drive(self.load_deps(), caller_loop.get())
        return self.tool_context(None).deps

    def call(
        self, name: str | Tool, arguments: GivenArguments = None, **options: Unpack[CallOptions]
    ) -> Outcome:
        """Propose a call. The same call id and arguments again give the same action."""
        return drive(self._one(name, arguments, Kind.CALL, **options))[0]

    async def acall(
        self, name: str | Tool, arguments: GivenArguments = None, **options: Unpack[CallOptions]
    ) -> Outcome:
        flow = self._one(name, arguments, Kind.CALL, **options)
        del arguments, options  # Thousands may wait, and each would keep these in memory.
        return (await adrive(flow))[0]

    def call_all(
        self, requests: Sequence[ToolRequest], **options: Unpack[TurnOptions]
    ) -> list[Outcome]:
        """Propose a model's whole turn, so that a reviewer sees it at once; then wait, in order."""
        return drive(self.turn_flow(list(requests), whole_turn=True, **options))

    async def acall_all(
        self, requests: Sequence[ToolRequest], **options: Unpack[TurnOptions]
    ) -> list[Outcome]:
        return await adrive(self.turn_flow(list(requests), whole_turn=True, **options))

    def ask(
        self, question: str, options: Sequence[str] = (), **how: Unpack[QuestionOptions]
    ) -> Outcome:
        """Hand a question to a person. Their answer is the outcome's `result`."""
        return drive(self._question(question, options, **how))[0]

    async def aask(
        self, question: str, options: Sequence[str] = (), **how: Unpack[QuestionOptions]
    ) -> Outcome:
        return (await adrive(self._question(question, options, **how)))[0]

    def propose_plan(
        self, steps: Sequence[Mapping[str, Any]], **options: Unpack[AskOptions]
    ) -> Outcome:
        """Ask for approval of several calls at once. Each step is `{"name", "arguments"}`."""
        return drive(self._one(PLAN_TOOL, {"steps": steps}, Kind.PLAN, **options))[0]

    async def apropose_plan(
        self, steps: Sequence[Mapping[str, Any]], **options: Unpack[AskOptions]
    ) -> Outcome:
        return (await adrive(self._one(PLAN_TOOL, {"steps": steps}, Kind.PLAN, **options)))[0]

    def assess(
        self,
        name: str | Tool,
        arguments: GivenArguments = None,
        *,
        context: Sequence[Any] | None = None,
        confidence: float | None = None,
        samples: Any = None,
    ) -> Assessment:
        """The tier and risk score that a call would get. Nothing is stored."""
        request = ToolRequest(name, arguments, confidence=confidence, samples=samples)
        return drive(self._assess(request, context))

    async def aassess(
        self,
        name: str | Tool,
        arguments: GivenArguments = None,
        *,
        context: Sequence[Any] | None = None,
        confidence: float | None = None,
        samples: Any = None,
    ) -> Assessment:
        request = ToolRequest(name, arguments, confidence=confidence, samples=samples)
        return await adrive(self._assess(request, context))

    def suspend(self, state: Any, waiting_for: Sequence[Outcome | str]) -> None:
        """Have the gate's `on_resume` handler called with `state` once these have settled."""
        ids = [item if isinstance(item, str) else item.id for item in waiting_for]
        self.gate.service.ask(Suspend(self.info, self.transcript.storable_state(state), ids))

    def cancel(self, id: str | None = None, *, reason: str | None = None) -> list[Action]:
        """Withdraw one action, or all that have not started in this run and its sub-runs."""
        if id is None:
            return self.gate.service.ask(CancelRun(self.id, reason=reason, tenant=self.tenant))
        return [self.gate.service.ask(Cancel(id, reason))]

    def tool_context(self, action_id: str | None) -> "ToolContext":
        deps = self.gate.deps if self.own_deps is None else self.own_deps
        if deps is None and self.framework is not None:
            deps = framework_contexts.deps_in(self.framework)
        return ToolContext(action_id, self, deps, self.framework)

    def proposed_call(self, call: Call, context: Sequence[Any]) -> "ProposedCall":
        return ProposedCall(call.tool.name, deepcopy(call.arguments), call.reasoning, context, self)

    def _assess(self, request: ToolRequest, context: Sequence[Any] | None) -> Flow[Assessment]:
        prepared = yield from prepare(self, request, context, None, assessing=True)
        if not prepared.call.tool.read_only:
            yield None  # The judge may take long.
        return asking(self.gate.service.ask, Assess(prepared.call))

    def _question(
        self,
        question: str,
        options: Sequence[str],
        queue: str | None = None,
        timeout: Duration | None = None,
        **how: Unpack[AskOptions],
    ) -> Flow[list[Outcome]]:
        tool = Tool(None, name=QUESTION_TOOL, tier="human_only", queue=queue, timeout=timeout)
        asked = {"question": question, "options": options}
        return self._one(tool, asked, Kind.QUESTION, **how)

    def _one(
        self,
        name: str | Tool,
        arguments: GivenArguments,
        kind: Kind,
        *,
        call_id: str | None = None,
        reasoning: str | None = None,
        confidence: Any = None,
        samples: Any = None,
        **options: Unpack[TurnOptions],
    ) -> Flow[list[Outcome]]:
        request = ToolRequest(name, arguments, call_id, reasoning, confidence, samples, kind)
        return self.turn_flow([request], whole_turn=False, **options)

    def turn_flow(
        self,
        requests: list[ToolRequest],
        *,
        whole_turn: bool,
        context: Sequence[Any] | None = None,
        wait: float | None = None,
        turn: str | None = None,
        checkpoint: Any = None,
    ) -> Flow[list[Outcome]]:
        gate, suspending = self.gate, checkpoint is not None
        ends = waiting.until(0 if suspending and wait is None else wait)
        waits = None if ends is None else bool(wait)
        # A caller that waits leases its run, so that no worker wakes it meanwhile. A resume
        # handler has that lease already, and a second token would stop its heartbeat.
        holder = new_token() if suspending and wait and self.key not in gate.leases.runs else None
        if holder:
            gate.leases.hold(gate.leases.runs, self.key, holder)
        try:
            proposed: list[waiting.Proposed] = []
            suspension = masked = None
            # The same calls again are the same turn, so its key can come from their ids.
            ids = " ".join(str(r.call_id or new_token()) for r in requests) if whole_turn else None
            while requests:
                if proposed and self._looks_at_the_world(requests[0]):
                    yield from waiting.run_judged(self, proposed)
                prepared = yield from prepare(
                    self, requests.pop(0), context, turn, unnamed_turn=ids
                )
                turn = prepared.turn
                if suspending and len(prepared.transcript.scrubber) != masked:
                    masked = len(prepared.transcript.scrubber)
                    state = prepared.transcript.storable_state(checkpoint)
                    suspension = Suspension(state, whole_turn, holder)
                outcome = yield from waiting.propose(self, prepared, waits, suspension, proposed)
                if (
                    suspension
                    and outcome.action.awaits_opinion
                    and self.key not in gate.leases.runs
                ):
                    # This caller waits after all, for the judge.
                    gate.leases.hold(gate.leases.runs, self.key, holder := new_token())
                    suspension = Suspension(suspension.state, whole_turn, holder)
                    outcome = yield from waiting.propose(self, prepared, waits, suspension)
                proposed.append((outcome, prepared.tool))
                del prepared
            yield from waiting.run_judged(self, proposed)
            outcomes = []
            while proposed:
                outcome, tool = proposed.pop(0)
                if _needs_following(outcome, only_proposing=wait == 0 and not self.on_hold):
                    holds_turn = outcome.action.holds_turn
                    following = self._follow(outcome.action, tool, ends)
                    del outcome  # Thousands may wait, and each would keep its action in memory.
                    outcome = yield from following
                    if self.on_hold and not holds_turn and outcome.holding_message:
                        yield from invoke(partial(self.on_hold, outcome.holding_message))
                    if ends is None and not outcome.settled:
                        gate.notices.list_at_exit(outcome.action)
                        gate.start_worker(caller_loop.get())
                outcomes.append(outcome)
            return outcomes
        finally:
            if holder:
                gate.leases.runs.pop(self.key, None)
                gate.service.ask(Release(self.id, holder, tenant=self.tenant))

    def _looks_at_the_world(self, request: ToolRequest) -> bool:
        """If so, it has to see the effects of the calls before it, as it would with no judge."""
        name = request.name
        tool = name if isinstance(name, Tool) else self.gate.tools.get(str(name))
        return bool(tool and (tool.callables or tool.previewer or tool.stager))

    def _follow(self, action: Action, tool: Tool | None, ends: float | None) -> Flow[Outcome]:
        if ends is None:
            ends = FOREVER if action.holds_turn else 0
        return waiting.follow(self, action, tool, ends, self.on_hold if action.holds_turn else None)


@dataclass(frozen=True, slots=True)
class ToolContext(BaseContext):
    """Annotate a parameter with this. The model never sees it."""

    action_id: str | None
    """Pass it on as an idempotency key. It is None until the call is stored."""
    run: Run
    deps: Any
    """The run's `deps`, or else the gate's, or else those of the framework's own context."""
    framework: Any = None
    """For a tool that only a framework runs: its runtime or context for this call."""


@dataclass(frozen=True, slots=True)
class ProposedCall:
    """What a signal of your own is given."""

    tool: str
    arguments: Arguments
    """The validated arguments, with secrets in the clear."""
    reasoning: str | None
    context: Sequence[Any]
    """The conversation, as the caller passed it."""
    run: Run


def _needs_following(outcome: Outcome, *, only_proposing: bool) -> bool:
    """A tool that has just raised is not run again in the same call, even if it may be."""
    action = outcome.action
    if outcome.exception is not None or (only_proposing and action.status in UNDECIDED):
        return False
    return action.claimable or not action.settled
