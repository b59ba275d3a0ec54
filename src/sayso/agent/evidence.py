"""Collect the signals that only the agent's process has."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from msgspec.structs import replace

from sayso.agent.base import BaseRun
from sayso.agent.flows import Flow, invoke
from sayso.agent.tool import Tool, described, one_or_more
from sayso.core import arguments
from sayso.core.action import Arguments
from sayso.core.arguments import BadArguments
from sayso.core.reasons import Findings
from sayso.core.status import Code
from sayso.requests.calls import Call, Evidence
from sayso.service.learning import agent_signals
from sayso.service.learning.agent_signals import FAULTY

CONFIDENCE_PROMPT = (
    "With each tool call, give `confidence`: the chance, from 0 to 1, that a careful colleague who "
    "read this conversation would approve exactly that call. Go below 0.8 if you guessed an "
    "argument, if the request could mean something else, or if a rule might forbid the call. A low "
    "number costs nothing: a person checks the call, and you are told what they decide."
)
_NO_SAMPLES = "No samples were drawn, since a person was to be asked anyway."
_NO_SIGNALS = "The agent's own signals did not run, since this looked like a replay."


class Sampler:
    """Draws other samples of one model turn, once, and only if they can change what happens.

    `draw()` returns a list of samples, each a list of `{"name", "arguments"}`. It may be async.
    `ignore` names arguments, such as free text, that samples need not agree on.
    """

    def __init__(
        self, draw: Callable[[], Any], *, always: bool = False, ignore: str | Iterable[str] = ()
    ) -> None:
        self.always = always
        self.ignore = one_or_more(ignore)
        self._draw = draw
        self._drawn: tuple[Any, str | None] | None = None

    def drawn(self) -> Flow[tuple[Any, str | None]]:
        """The samples, or why there are none."""
        if self._drawn is None:
            try:
                samples = yield from invoke(self._draw)
                self._drawn = samples, None if samples else "The sampler gave no samples."
            except Exception as error:
                self._drawn = None, f"The sampler raised {described(error)}"
        return self._drawn


def with_evidence(
    run: BaseRun,
    tool: Tool,
    call: Call,
    confidence: Any,
    samples: Any,
    context: Sequence[Any] | None,
    *,
    assessing: bool = False,
) -> Flow[Call]:
    """The call with its confidence, samples and signals. A fault in any of them becomes a doubt."""
    from sayso.requests.signals import Foresee, Outlook

    faults: list[str] = []
    if confidence is not None and not agent_signals.is_share(confidence):
        faults.append(agent_signals.not_a_share("The agent's confidence", confidence))
        confidence = None
    confidence = None if confidence is None else float(confidence)
    sampler = Sampler(samples) if callable(samples) else samples
    skipped = tool.spec.read_only and any(globs is None for _, globs in run.gate.signals.values())
    if not isinstance(sampler, Sampler):
        sampler = None
    elif tool.spec.read_only and not (sampler.always or assessing):
        sampler, samples, skipped = None, None, True
    asked = {name: fn for name, (fn, globs) in run.gate.signals.items() if _applies(globs, tool)}
    if asked and call.findings.misfit:
        # Signals rely on valid arguments, so the tool is not left to decide.
        return replace(call, findings=Findings(Code.INVALID_ARGUMENTS, call.findings.misfit))
    outlook, doubts = Outlook.OPEN, []
    if (sampler or asked) and not assessing:
        # Samples and signals may cost money, so the service says first whether they can matter.
        so_far = Evidence(confidence, doubts=tuple(faults))
        outlook = run.gate.service.ask(Foresee(replace(call, evidence=so_far, conversation=None)))

    # What is skipped leaves a doubt, in case the outlook changes before the proposal lands.
    if sampler and (outlook is Outlook.OPEN or (outlook is Outlook.ASKS and sampler.always)):
        samples, fault = yield from sampler.drawn()
        faults += [fault] if fault else []
    elif sampler:
        samples, doubts = None, [_NO_SAMPLES]
    try:
        samples = _normalised(samples, tool, call, sampler.ignore if sampler else ())
    except BadArguments as error:
        samples = None
        faults.append(agent_signals.malformed(error))
    signals: dict[str, float] = {}
    if asked and outlook is Outlook.REPLAY:
        doubts.append(_NO_SIGNALS)
    else:
        for name, signal in asked.items():
            proposed = run.proposed_call(call, context or ())
            yield from _run_signal(name, partial(signal, proposed), signals, doubts, faults)
    if faults:
        signals[FAULTY] = True
    said = tuple(map(run.transcript.line, (*faults, *doubts)))
    return replace(call, evidence=Evidence(confidence, samples, signals, said), unchecked=skipped)


def _applies(globs: tuple[str, ...] | None, tool: Tool) -> bool:
    if globs is None:
        return not tool.spec.read_only
    return any(fnmatchcase(tool.name, glob) for glob in globs)


def _run_signal(
    name: str,
    signal: Callable[[], Any],
    signals: dict[str, float],
    doubts: list[str],
    faults: list[str],
) -> Flow[None]:
    try:
        answer = yield from invoke(signal)
    except Exception as error:
        faults.append(f"The signal `{name}` raised {described(error)}")
        return
    if isinstance(answer, str):
        signals[name] = 0.0
        doubts.append(f"The signal `{name}` objects: {answer or 'no reason given'}")
    elif isinstance(answer, bool) or agent_signals.is_share(answer):
        signals[name] = float(answer)
    elif answer is not None:
        faults.append(agent_signals.not_a_share(f"The signal `{name}`", answer))


def _normalised(
    samples: Any, tool: Tool, call: Call, ignore: tuple[str, ...]
) -> list[list[dict[str, Any]]] | None:
    """Each sample's calls of this tool, validated as the call was. Its others are not sent."""
    if samples is None:
        return None
    conceded = {name: value for name, value in call.arguments.items() if name in ignore}
    return [
        [{"name": tool.name, "arguments": read | conceded} for read in _readable(tool, calls)]
        for calls in agent_signals.calls_of(tool.name, samples)
    ] or None


def _readable(tool: Tool, calls: list[Any]) -> Iterable[Arguments]:
    for given in calls:
        # A sample that the tool would refuse is a different call, so it disagrees.
        with suppress(Exception):
            yield tool.read(*arguments.parse_twice(given)).arguments
