"""What an agent says of its own call: its confidence, its other samples, its own signals."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from msgspec import json

from sayso.core.arguments import BadArguments, canonical, parse
from sayso.core.conversation import field
from sayso.core.text import one_line

FAULTY = "faulty"
"""Set when some evidence could not be read or gathered."""
JUDGE = "judge"
FROM_HISTORY = frozenset({"approved_before", "grounded", "in_range", "known_resources"})
_DERIVED = FROM_HISTORY | {"score", JUDGE}
BUILT_IN = _DERIVED | {"agreement", "confidence", "samples", FAULTY}
SAMPLE_LIMIT = 64
SIGNAL_LIMIT = 16


def is_share(value: Any) -> bool:
    """Whether it is a number from 0 to 1. `Real` lets in a classifier's float32 too."""
    is_real = isinstance(value, float | Real) and not isinstance(value, bool)
    return is_real and bool(0 <= value <= 1)


def is_signal_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and len(name) <= 64 and name not in BUILT_IN


def not_a_share(what: str, value: Any) -> str:
    # Only a float is quoted: text or a huge number could be anything, a secret included.
    shown = value if isinstance(value, float) else f"of type {one_line(type(value).__name__)}"
    if type(value) is int and abs(value) <= 1000:
        shown = str(value)
    return f"{what} is {shown}, which is not a number from 0 to 1."


def checked(
    tool: str, forms: Iterable[Any], confidence: Any, samples: Any, own: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The signals to store, and the faults. An agent in another language has checked nothing."""
    signals: dict[str, Any] = {}
    faults = []
    if is_share(confidence):
        signals["confidence"] = float(confidence)
    elif confidence is not None:
        faults.append(not_a_share("The agent's confidence", confidence))
    if samples:
        try:
            signals["agreement"] = _agreeing(tool, forms, samples) / len(samples)
            signals["samples"] = len(samples)
        except BadArguments as error:
            faults.append(malformed(error))
    given = [(name, value) for name, value in own.items() if name != FAULTY]
    for name, value in given[:SIGNAL_LIMIT]:
        if not is_signal_name(name):
            faults.append(f"A signal cannot be called '{one_line(name, 70)}'.")
        elif isinstance(value, bool) or is_share(value):
            signals[name] = float(value)
        else:
            faults.append(not_a_share(f"The signal `{name}`", value))
    if len(given) > SIGNAL_LIMIT:
        faults.append(f"The call has more than the limit of {SIGNAL_LIMIT} signals.")
    if faults or FAULTY in own:
        signals[FAULTY] = True
    return signals, faults


def malformed(error: BadArguments) -> str:
    return f"The agent's samples are malformed: {error}."


def calls_of(tool: str, samples: Any) -> list[list[Any]]:
    """The arguments, not yet read, of each sample's calls of one tool."""
    if not isinstance(samples, list | tuple) or not all(
        isinstance(sample, list | tuple) for sample in samples
    ):
        raise BadArguments("they must be a list of samples, each a list of calls")
    if len(samples) > SAMPLE_LIMIT:
        raise BadArguments(f"there are more than the limit of {SAMPLE_LIMIT}")
    for call in (call for sample in samples for call in sample):
        name, given = field(call, "name"), field(call, "arguments")
        if not isinstance(name, str) or not isinstance(given, Mapping | str):
            raise BadArguments("each call needs a `name` and its `arguments`")
    return [
        [field(call, "arguments") for call in sample if field(call, "name") == tool]
        for sample in samples
    ]


def as_given(signals: Mapping[str, Any]) -> dict[str, Any]:
    """Of an action's signals, those that came from its agent."""
    return {name: value for name, value in signals.items() if name not in _DERIVED}


def own_signals(signals: Mapping[str, Any]) -> dict[str, float]:
    return {name: value for name, value in signals.items() if name not in BUILT_IN}


def _agreeing(tool: str, forms: Iterable[Any], samples: Any) -> int:
    """How many samples hold the same call. The order within a list does not matter."""
    own = {_unordered(form) for form in forms if isinstance(form, dict)}
    return sum(
        any(_unordered(parse(given)) in own for given in calls) for calls in calls_of(tool, samples)
    )


def _unordered(value: Any) -> bytes:
    if type(value) is dict:
        pairs = (json.encode(name) + _unordered(item) for name, item in value.items())
        return b"{%b}" % b",".join(sorted(pairs))
    if type(value) is list:
        return b"[%b]" % b",".join(sorted(map(_unordered, value)))
    return canonical(value)
