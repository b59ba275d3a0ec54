"""A plan's steps, and what it means for a call to match one."""

from decimal import Decimal
from typing import Any, NamedTuple

from msgspec import Struct, convert, to_builtins

from sayso.core.action import Action, Arguments, Marks
from sayso.core.arguments import canonical
from sayso.core.as_sent import noticed
from sayso.core.sentence import spoken_value
from sayso.core.status import NEEDS_PERSON, Code, Status
from sayso.core.tools import ToolSpec

PLAN_TOOL = "propose_plan"
STEP_LIMIT = 100
_NUMBERS = (int, float, Decimal)
_FATES: dict[Code | Status | None, str] = {
    None: "not called",
    **{status: status.value for status in Status},
    **dict.fromkeys(NEEDS_PERSON, "waiting for a person"),
    Status.APPROVED: "not started",
    Status.UNKNOWN: "outcome unknown",
    Status.SUCCEEDED: "done",
    Code.TOOL_MAY_HAVE_RUN: "failed, and may have taken effect",
}


class Bound(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What an argument that is not known yet may turn out to be."""

    minimum: float | None = None
    maximum: float | None = None
    enum: list[Any] | None = None
    prefix: str | None = None
    max_length: int | None = None

    def __post_init__(self) -> None:
        limits = (self.minimum, self.maximum, self.enum, self.prefix or None, self.max_length)
        if all(limit is None for limit in limits):
            raise ValueError("an open argument needs minimum, maximum, enum, prefix or max_length")

    @property
    def is_empty(self) -> bool:
        """Whether its limits contradict one another."""
        if self.enum is not None:
            return not any(map(self.allows, self.enum))
        if self.minimum is not None and self.maximum is not None:
            return self.minimum > self.maximum
        return self.max_length is not None and len(self.prefix or "") > self.max_length

    def allows(self, value: Any) -> bool:
        number, text = type(value) in _NUMBERS, type(value) is str
        return (
            (self.minimum is None or (number and _exact(value) >= _exact(self.minimum)))
            and (self.maximum is None or (number and _exact(value) <= _exact(self.maximum)))
            and (self.enum is None or any(_same(value, choice) for choice in self.enum))
            and (self.prefix is None or (text and value.startswith(self.prefix)))
            and (self.max_length is None or (text and len(value) <= self.max_length))
        )

    def __str__(self) -> str:
        limits = {
            "at least {}": self.minimum,
            "at most {}": self.maximum,
            "one of {}": self.enum,
            "starting with {}": self.prefix,
            "up to {} characters": self.max_length,
        }
        return " and ".join(
            words.format(spoken_value(limit, 10_000))
            for words, limit in limits.items()
            if limit is not None
        )


class Step(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    arguments: Arguments = {}
    open: dict[str, Bound] = {}
    # The rest is filled in by the service.
    summary: str = ""
    note: str | None = None
    """Why approving the plan will not let this step through, if so."""
    spec_key: str = ""
    struck: bool = False
    as_sent: Marks = {}

    def matches(self, tool: ToolSpec, arguments: Arguments, marks: Marks) -> bool:
        # A call's `Decimal` is stored as text, while a bound or a reviewer's edit is a number.
        given, planned = tool.with_decimals(arguments), tool.with_decimals(self.arguments)
        fixed = {name: mark for name, mark in marks.items() if name not in self.open}
        return (
            tool.name == self.name
            and noticed(fixed, tool.omissions) == noticed(self.as_sent, tool.omissions)
            and _same({name: v for name, v in given.items() if name not in self.open}, planned)
            and all(
                name in given and (bound.allows(given[name]) or bound.allows(arguments[name]))
                for name, bound in self.open.items()
            )
        )


def _exact(number: float | Decimal) -> Decimal:
    """Through text, so that the float 0.1 is a tenth."""
    return Decimal(str(number))


def _same(one: Any, other: Any) -> bool:
    """Numbers are compared by value, and `true` is not 1."""
    if type(one) in _NUMBERS and type(other) in _NUMBERS:
        return _exact(one) == _exact(other)
    if type(one) is type(other) is dict:
        return one.keys() == other.keys() and all(_same(one[name], other[name]) for name in one)
    if type(one) is type(other) is list:
        return len(one) == len(other) and all(map(_same, one, other))
    return type(one) is type(other) and bool(one == other)


def step_name(number: int, tool: str) -> str:
    """How a refusal names the step that it is about."""
    return f"step {number} ({tool})"


def steps_of(plan: Action) -> list[Step]:
    return convert(plan.arguments.get("steps", []), list[Step])


def proposed_steps(plan: Action) -> list[Step]:
    return convert(plan.as_proposed.get("steps", []), list[Step])


class Objection(NamedTuple):
    """A step that a reviewer struck or changed, or rejected with its plan."""

    number: int
    asked: Step
    left: Step


def objections_to(plan: Action) -> list[Objection]:
    pairs = enumerate(zip(proposed_steps(plan), steps_of(plan), strict=True), 1)
    return [
        Objection(number, asked, left)
        for number, (asked, left) in pairs
        if plan.status is Status.REJECTED
        or canonical(to_builtins(asked)) != canonical(to_builtins(left))
    ]


def progress_of(plan: Action) -> str:
    """What became of the approved steps, for people and for the model."""
    groups: dict[str, list[int]] = {}
    for call in plan.step_calls:
        fate = _FATES.get(call.code) or _FATES[call.status]
        groups.setdefault("returned an error" if call.returned_error else fate, []).append(
            call.number
        )
    return " ".join(
        f"Step{'s' * (len(numbers) > 1)} {_listed(numbers)}: {fate}."
        for fate, numbers in groups.items()
    )


def _listed(numbers: list[int]) -> str:
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{numbers[0]} to {numbers[-1]}"
    return " and ".join(filter(None, (", ".join(map(str, numbers[:-1])), str(numbers[-1]))))
