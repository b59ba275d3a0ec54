"""From what a model asked for to a call that the service can judge."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from sayso.agent import descriptions
from sayso.agent.base import BaseRun
from sayso.agent.evidence import with_evidence
from sayso.agent.flows import Flow
from sayso.agent.spellings import float_if_exact, with_shown_values
from sayso.agent.tool import NOTHING_FOUND, Tool, storable_name
from sayso.agent.transcript import Sent, Transcript
from sayso.agent.validators import Reading
from sayso.core import arguments
from sayso.core.action import Arguments, Kind
from sayso.core.arguments import BadArguments, Written
from sayso.core.ids import key_of, new_token
from sayso.core.plans import PLAN_TOOL
from sayso.core.reasons import Findings
from sayso.core.schema_types import properties
from sayso.core.secrets import MASK, values_of
from sayso.core.status import Code
from sayso.core.text import TEXT_LIMIT, clip, suggestion
from sayso.core.tools import ToolSpec
from sayso.requests.calls import GUESSED_TURN, Call

_PLAN = ToolSpec(name=PLAN_TOOL, description="A plan of calls, approved together.")
_UNREAD = Reading({}, {}, {}, {})


class ToolRequest(Struct, frozen=True):
    """One call of a model's turn."""

    name: str | Tool
    arguments: Mapping[str, Any] | str | None = None
    call_id: str | None = None
    reasoning: str | None = None
    confidence: Any = None
    samples: Any = None
    kind: Kind = Kind.CALL


class Prepared(Struct):
    call: Call
    tool: Tool | None
    reading: Reading
    transcript: Transcript
    sent: Sent | None
    turn: str | None


def prepare(
    run: BaseRun,
    request: ToolRequest,
    context: Sequence[Any] | None,
    turn: str | None,
    *,
    assessing: bool = False,
    unnamed_turn: str | None = None,
) -> Flow[Prepared]:
    """Without a `turn`, the call's is read from `context`, or failing that is `unnamed_turn`."""
    gate, transcript = run.gate, run.transcript
    tool = request.name if isinstance(request.name, Tool) else gate.tools.get(str(request.name))
    spec = tool.spec if tool else _unknown_spec(run, request)
    fields: dict[str, Any] = {}
    given: Arguments | None = None
    reading, findings = _UNREAD, NOTHING_FOUND
    asked = {} if request.arguments is None else request.arguments
    if tool and tool.takes_context:
        yield from run.load_deps(tool)
    if tool and isinstance(asked, dict) and not isinstance(asked, Written):
        validator, asked = tool.validator.with_objects(asked)
        tool = tool if validator is tool.validator else tool.bound_to(tool.call, validator)
    try:
        written, given = arguments.parse_twice(asked)
        stored = given
        if written is not given and (exact := arguments.parse(written, float_if_exact)) != given:
            # Two amounts that round to one float are two calls.
            fields |= {"given": exact, "rounded": given}
        if spec.secret:
            transcript.hide([given.get(name) for name in spec.secret])
        if request.kind is Kind.PLAN:
            stored, fields["step_tools"] = _plan(run, written)
        elif tool:
            reading = tool.read(written, given)
            stored, findings = reading.arguments, reading.findings
            if spec.secret:
                transcript.hide(values_of(stored, reading.as_sent, spec.secret))
    except BadArguments as error:
        findings = Findings(Code.INVALID_ARGUMENTS, transcript.line(str(error)))
        stored = _as_refused(given, spec) if request.kind is not Kind.PLAN else {}
    if tool is None and request.kind is not Kind.PLAN:
        cause = f"there is no tool '{spec.name}'.{suggestion(spec.name, gate.tools)}"
        findings = Findings(Code.UNKNOWN_TOOL, cause)
    elif tool and tool.callables and not findings.refusal:
        findings = yield from tool.run_checks(reading, run.tool_context(None), transcript.line)
    if tool and (tool.summarize or tool.previewer) and not findings.refusal:
        fields["summary"] = yield from descriptions.summary(run, tool, reading, None)
        fields["preview"] = yield from descriptions.preview(run, tool, reading, None)
    if given is None:
        fields["given"] = _unreadable(request.arguments)
    elif given != stored:
        fields.setdefault("given", given)

    call_id = _storable_id(request.call_id)
    sent = None
    if context is not None:
        tools = {**gate.tools, tool.name: tool} if tool and tool.spec.secret else gate.tools
        fields["conversation"], sent = transcript.excerpt(context, tools)
        turn = turn or transcript.turn_of(call_id, sent, tools)
    reasoning = request.reasoning
    if reasoning is None and sent and sent.last and sent.last.role == "assistant":
        reasoning = sent.last.text
    guessed_turn = GUESSED_TURN + key_of(unnamed_turn) if unnamed_turn else ""
    call = Call(
        run=run.info,
        call_id=call_id,
        tool=spec,
        arguments=stored,
        as_sent=reading.as_sent,
        validated=request.kind is Kind.CALL,
        kind=request.kind,
        version=gate.version,
        turn=key_of(turn) if turn else guessed_turn,
        inside=run.enclosing_actions(),
        reasoning=clip(transcript.scrubber.text(str(reasoning)), TEXT_LIMIT) if reasoning else None,
        findings=findings,
        sightings={},
        **fields,
    )
    confidence, samples = request.confidence, request.samples
    has_evidence = gate.signals or confidence is not None or samples is not None
    if has_evidence and tool and request.kind is Kind.CALL and not findings.refusal:
        call = yield from with_evidence(
            run, tool, call, confidence, samples, context, assessing=assessing
        )
    return Prepared(call, tool, reading, transcript, sent, turn)


def _as_refused(given: Arguments | None, spec: ToolSpec) -> Arguments:
    """Under a misspelt name a secret would be stored in the clear, so unknown names are masked."""
    known = properties(spec.schema)
    if not (spec.secret and known and given):
        return given or {}
    return {name: value if name in known else MASK for name, value in given.items()}


def _unknown_spec(run: BaseRun, request: ToolRequest) -> ToolSpec:
    if request.kind is Kind.PLAN:
        return _PLAN
    secret = {name for tool in run.gate.tools.values() for name in tool.spec.secret}
    return ToolSpec(name=storable_name(request.name), secret=tuple(sorted(secret)))


def _plan(run: BaseRun, written: Arguments) -> tuple[Arguments, tuple[ToolSpec, ...]]:
    """Fill each step's defaults as its later call will. The service checks the rest."""
    steps, specs = written.get("steps"), {}
    if not isinstance(steps, list):
        return arguments.parse(written), ()
    filled = []
    for number, step in enumerate(steps, 1):
        tool = run.gate.tools.get(str(step.get("name"))) if isinstance(step, dict) else None
        if tool and isinstance(known := step.get("arguments", {}), dict):
            specs[tool.name] = tool.spec
            run.transcript.hide([*map(arguments.parse(known).get, tool.spec.secret)])
            step = {**step, "as_sent": {}}
            if not step.get("open"):
                try:
                    step |= _read_step(tool, known)
                except BadArguments as error:
                    raise BadArguments(f"step {number} ({tool.name}): {error}") from None
        filled.append(step)
    return arguments.parse({"steps": filled}), tuple(specs.values())


def _read_step(tool: Tool, written: Arguments) -> Arguments:
    reading = tool.read(*arguments.parse_twice(written))
    # A default such as a new id would differ in the call, so the step has to name its value.
    again = tool.validator.read(reading.sent)
    if again.arguments != reading.arguments:
        pinned = with_shown_values(reading.sent, reading.arguments, again.arguments)
        reading = tool.read(*arguments.parse_twice(pinned))
    return {"arguments": reading.arguments, "as_sent": reading.as_sent}


def _unreadable(given: object) -> str:
    """Stands for arguments that could not be read, so that a replay finds the same refusal."""
    if isinstance(given, str):
        return key_of(given[: arguments.SIZE_LIMIT], str(len(given)))
    return new_token()


def _storable_id(call_id: object) -> str:
    if call_id is None or call_id == "":
        return f"call_{new_token()}"
    text = str(call_id)
    return text if len(text) <= 200 and text.isprintable() else key_of(text)
