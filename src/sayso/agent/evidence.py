"""Collect the signals that only the agent's process has."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from msgspec.structs import replace

from sayso.agent.flows import Flow, invoke
from sayso.agent.tool import Tool, described
from sayso.core import arguments
from sayso.core.action import Arguments
from sayso.core.arguments import BadArguments
from sayso.core.errors import UsageError
from sayso.core.text import one_line
from sayso.requests.calls import Call, Evidence
from sayso.service.learning import agent_signals
from sayso.service.learning.agent_signals import FAULTY, SIGNAL_LIMIT

if TYPE_CHECKING:
    from sayso.agent.run import Run

CONFIDENCE_PROMPT = (
    "With each tool call, give `confidence`: the chance, from 0 to 1, that a careful colleague who "
    "read this conversation would approve exactly that call. Go below 0.8 if you guessed an "
    "argument, if the request could mean something else, or if a rule might forbid the call. A low "
    "number costs nothing: a person checks the call, and you are told what they decide."
)
_NOT_DRAWN = "No samples were drawn, since a person was to be asked anyway."
_NOT_HEARD = "The agent's own signals did not run, since this looked like a replay."


@dataclass(frozen=True, slots=True)
class ProposedCall:
    """What a signal of your own is given."""

    tool: str
    arguments: Arguments
    """Validated, with secrets in the clear."""
    reasoning: str | None
    context: Sequence[Any]
    """The conversation, as the caller passed it."""
    run: "Run"


Signal = Callable[[ProposedCall], Any]
S = TypeVar("S", bound=Signal)


class Sampler:
    """Draws other samples of one model turn, once, and only if they can change what happens.

    `draw()` returns a list of samples, each a list of `{"name", "arguments"}`. It may be async.
    `ignore` names arguments, such as free text, that samples need not agree on.
    """

    def __init__(
        self, draw: Callable[[], Any], *, always: bool = False, ignore: str | Iterable[str] = ()
    ) -> None:
        self.always = always
        self.ignore = _names(ignore)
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


class Witnesses:
    """A gate's own signals."""

    def __init__(self) -> None:
        self.own: dict[str, tuple[Signal, tuple[str, ...] | None]] = {}

    @overload
    def add(
        self, signal: S, /, *, name: str | None = None, tools: str | Iterable[str] | None = None
    ) -> S: ...

    @overload
    def add(
        self, /, *, name: str | None = None, tools: str | Iterable[str] | None = None
    ) -> Callable[[S], S]: ...

    def add(
        self,
        signal: Any = None,
        /,
        *,
        name: str | None = None,
        tools: str | Iterable[str] | None = None,
    ) -> Any:
        """Register `signal(call)`, for `tools` (globs) or else for all that are not read-only.

        It returns its confidence in the call, from 0 to 1 or as a bool; or text, to object; or
        None, for no opinion.
        """
        if signal is None:
            return partial(self.add, name=name, tools=tools)
        if not callable(signal):
            raise UsageError("A signal's options are keywords: @gate.signal(tools='refund').")
        name = name or str(getattr(signal, "__name__", ""))
        if not agent_signals.is_signal_name(name) or name in self.own:
            raise UsageError(
                f"A signal cannot be called {name!r:.70}. Pass a `name` that is an identifier, "
                "and that no other signal has."
            )
        if len(self.own) == SIGNAL_LIMIT:
            raise UsageError(f"A gate can have up to {SIGNAL_LIMIT} signals of its own.")
        self.own[name] = signal, None if tools is None else _names(tools)
        return signal

    def gather(
        self,
        run: "Run",
        tool: Tool,
        call: Call,
        confidence: Any,
        samples: Any,
        context: Sequence[Any] | None,
        *,
        assessing: bool = False,
    ) -> Flow[Call]:
        """The call with its evidence. Whatever is wrong with that becomes a doubt."""
        from sayso.requests.signals import Foresee, Outlook

        faults: list[str] = []
        if confidence is not None and not agent_signals.is_share(confidence):
            faults.append(agent_signals.not_a_share("The agent's confidence", confidence))
            confidence = None
        confidence = None if confidence is None else float(confidence)
        sampler = Sampler(samples) if callable(samples) else samples
        if not isinstance(sampler, Sampler):
            sampler = None
        elif tool.spec.read_only and not (sampler.always or assessing):
            sampler = samples = None
        asked = self._for(tool)
        outlook, doubts = Outlook.OPEN, []
        if (sampler or asked) and not assessing:
            so_far = Evidence(confidence, doubts=tuple(faults))
            outlook = run.gate.service.ask(
                Foresee(replace(call, evidence=so_far, conversation=None))
            )

        # What is skipped leaves a doubt, in case the outlook changes before the proposal lands.
        if sampler and (outlook is Outlook.OPEN or (outlook is Outlook.ASKS and sampler.always)):
            samples, fault = yield from sampler.drawn()
            faults += [fault] if fault else []
        elif sampler:
            samples, doubts = None, [_NOT_DRAWN]
        try:
            samples = _normalised(samples, tool, call, sampler.ignore if sampler else ())
        except BadArguments as error:
            samples = None
            faults.append(agent_signals.malformed(error))
        signals: dict[str, float] = {}
        if asked and outlook is Outlook.REPLAY:
            doubts.append(_NOT_HEARD)
        else:
            for name, signal in asked:
                given = deepcopy(call.arguments)
                proposed = ProposedCall(tool.name, given, call.reasoning, context or (), run)
                yield from _hear(name, partial(signal, proposed), signals, doubts, faults)
        if faults:
            signals[FAULTY] = True
        hide = run.transcript.scrubber.text
        said = tuple(one_line(hide(text), 2000) for text in (*faults, *doubts))
        return replace(call, evidence=Evidence(confidence, samples, signals, said))

    def _for(self, tool: Tool) -> list[tuple[str, Signal]]:
        return [
            (name, signal)
            for name, (signal, patterns) in self.own.items()
            if (
                not tool.spec.read_only
                if patterns is None
                else any(fnmatchcase(tool.name, pattern) for pattern in patterns)
            )
        ]


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _hear(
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
    """Each sample's calls of this tool, read as the call itself was. The rest stay here."""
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
            yield tool.validator.validate(arguments.parse(given))[0]
