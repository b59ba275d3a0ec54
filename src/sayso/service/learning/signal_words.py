"""Signals in plain words."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from sayso.cards.identifiers import is_identifier, is_quantity
from sayso.core.action import Arguments
from sayso.core.opinion import Opinion
from sayso.core.sentence import spoken_value
from sayso.core.text import label, percent
from sayso.policy.rulebook import ToolPolicy
from sayso.requests.signals import Fact
from sayso.service.learning.agent_signals import own_signals
from sayso.service.learning.argument_values import Ranges, amounts
from sayso.service.learning.precedents import VALUES_CHECKED
from sayso.service.learning.risk_model import Model, ToolModel

_LISTED = 3
_SAID_IN_WORDS = range(13)


class Structure(Struct, frozen=True):
    """What a call's arguments look like beside the history and the conversation."""

    approved_before: int
    outside: dict[str, float]
    resources: list[tuple[str, str]]
    untouched: list[tuple[str, str]]
    unmentioned: list[tuple[str, Any]] | None
    """None without a conversation."""

    @property
    def signals(self) -> dict[str, Any]:
        all_checked = len(self.resources) <= VALUES_CHECKED
        return {
            "approved_before": self.approved_before,
            "in_range": not self.outside,
            "known_resources": all_checked and bool(self.resources) and not self.untouched,
            "grounded": all_checked and self.unmentioned == [],
        }


def of_agent(signals: dict[str, Any], policy: ToolPolicy) -> Iterator[Fact]:
    """What the agent said of its own call. A fact that warns is a reason to ask a person."""
    if (confidence := signals.get("confidence")) is not None:
        yield _rating("The agent's confidence is", confidence, policy.min_confidence)
    if (agreement := signals.get("agreement")) is not None:
        count = signals["samples"]
        text = f"{round(agreement * count)} of {count} other samples made the same call."
        doubted = agreement < policy.min_agreement
        yield Fact(f"The agent's samples disagree: {text}" if doubted else text, doubted)
    for name, value in own_signals(signals).items():
        yield _rating(f"The signal `{name}` rates it", value, policy.min_confidence)


def _rating(subject: str, value: float, needed: float) -> Fact:
    if value >= needed:
        return Fact(f"{subject} {percent(value)}.")
    shown = "just" if percent(value) == percent(needed) else f"{percent(value)},"
    return Fact(f"{subject} {shown} below the {percent(needed)} that is needed.", True)


def of_trust(model: Model, opinion: Opinion | None) -> Iterator[Fact]:
    if opinion is None or opinion.wrong is None:
        return
    trust = model.trust(opinion.model)
    said = f"The judge puts the chance that it is wrong at {percent(opinion.wrong)}."
    weight = f"The score gives that a weight of {trust.share:.0%}"
    count = round(trust.decisions)
    learned = f"learned from {count:,} decision{'s' * (count != 1)}"
    yield Fact(f"{said} {weight}, {learned if count else 'until people have decided some calls'}.")


def of_history(tool: ToolModel, arguments: Arguments, opinion: Opinion | None) -> Iterator[Fact]:
    objections, decisions = tool.counts
    if not decisions:
        guess = "" if opinion and opinion.wrong is not None else ", so the score is a first guess"
        yield Fact(f"Nobody has decided a call of this tool yet{guess}.")
        return
    yield Fact(f"People edited or rejected {_of(objections, decisions)} recent calls of this tool.")
    if split := tool.split:
        inside = split.holds(arguments)
        own, other = (split.inside, split.rest) if inside else (split.rest, split.inside)
        which = f"{split.argument} {'above' if inside else 'up to'} {spoken_value(split.above)}"
        text = f"With {which} it was {_of(*own)}, against {_of(*other)} otherwise."
        yield Fact(text, own[0] * other[1] > other[0] * own[1])


def _of(count: float, total: float) -> str:
    return f"{count:,.0f} of {total:,.0f}"


def of_precedents(found: Structure, tool: ToolModel, arguments: Arguments) -> Iterator[Fact]:
    if not tool.approvals:
        return
    if count := found.approved_before:
        yield Fact(f"People have approved {count:,} call{'s' * (count > 1)} of this pattern.")
    else:
        yield Fact("Nobody has approved a call with these kinds of arguments and choices.", True)
    for path, value in list(found.outside.items())[:_LISTED]:
        yield Fact(_beyond(path, value, tool.ranges), True)
    if not found.outside and (paths := list(dict(amounts(arguments)))):
        spans = (f"{path} {_span(tool.ranges[path])}" for path in paths)
        yield Fact(f"Its numbers are within what people have approved: {_some(spans)}.")
    named = [pair for pair in found.resources if not is_quantity(pair[1])]
    if touched := [pair for pair in named if pair not in found.untouched]:
        yield Fact(f"An approved call has succeeded before with {_named(touched)}.")
    if untouched := [pair for pair in named if pair in found.untouched]:
        yield Fact(f"No approved call has succeeded with {_named(untouched)} yet.")


def of_identifiers(found: Structure) -> Iterator[Fact]:
    """For a reader with no card. A card says itself where each identifier came from."""
    if len(found.resources) > VALUES_CHECKED:
        yield Fact(f"It has more identifiers than the {VALUES_CHECKED} that were checked.", True)
    texts = [(path, value) for path, value in found.unmentioned or () if type(value) is str]
    if unknown := [pair for pair in texts if is_identifier(*pair)]:
        yield Fact(f"Neither the user nor a tool mentioned {_named(unknown)}.", True)


def of_amounts(found: Structure) -> Iterator[Fact]:
    """No warning, since a total or a difference is rightly the agent's own work."""
    numbers = [(path, value) for path, value in found.unmentioned or () if type(value) is not str]
    if own := [pair for pair in numbers if pair[1] not in _SAID_IN_WORDS]:
        yield Fact(f"No user or tool wrote the figure for {_named(own)}.")


def _beyond(path: str, value: float, ranges: Ranges) -> str:
    subject = f"{label(path)} {spoken_value(value, 30)}"
    if path not in ranges:
        return f"{subject} has no approved call to compare with."
    low, high = ranges[path]
    side, what = "above" if value > high else "below", "range" if low < high else "only figure"
    return f"{subject} is {side} the {what} that people have approved, {_span((low, high))}."


def _span(bounds: tuple[float, float]) -> str:
    return " to ".join(map(spoken_value, dict.fromkeys(bounds)))


def _named(pairs: Iterable[tuple[str, Any]]) -> str:
    return _some(f"{path} {spoken_value(value, 60)}" for path, value in pairs)


def _some(phrases: Iterable[str]) -> str:
    listed = list(phrases)
    more = f" and {len(listed) - _LISTED} more" if len(listed) > _LISTED else ""
    return ", ".join(listed[:_LISTED]) + more
