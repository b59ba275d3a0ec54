"""A plan's steps, and what it means for a call to match one."""

import re
from decimal import Decimal
from typing import Any

from msgspec import Struct, convert
from msgspec.structs import replace

from sayso.core.action import Action, Arguments
from sayso.core.arguments import canonical
from sayso.core.sentence import spoken_value

PLAN_TOOL = "propose_plan"
STEP_LIMIT = 100
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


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

    def allows(self, value: Any) -> bool:
        number, text = type(value) in (int, float), type(value) is str
        return (
            (self.minimum is None or (number and value >= self.minimum))
            and (self.maximum is None or (number and value <= self.maximum))
            and (self.enum is None or canonical(value) in map(canonical, self.enum))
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

    def matches(self, tool: str, arguments: Arguments, schema: dict[str, Any]) -> bool:
        if self._matches(tool, arguments):
            return True
        in_numbers = replace(self, arguments=_decimals_as_numbers(self.arguments, schema))
        return in_numbers._matches(tool, _decimals_as_numbers(arguments, schema))

    def _matches(self, tool: str, arguments: Arguments) -> bool:
        fixed = {name: value for name, value in arguments.items() if name not in self.open}
        return (
            tool == self.name
            and canonical(fixed) == canonical(self.arguments)
            and all(
                name in arguments and b.allows(arguments[name]) for name, b in self.open.items()
            )
        )


def _decimals_as_numbers(arguments: Arguments, schema: dict[str, Any]) -> Arguments:
    """A call's `Decimal` is stored as text, while a bound or a reviewer's edit is a number."""
    numbers = {}
    for name, value in arguments.items():
        field = schema.get("properties", {}).get(name)
        takes_number = isinstance(field, dict) and any(
            isinstance(option, dict) and option.get("type") == "number"
            for option in field.get("anyOf", ())
        )
        is_numeral = takes_number and type(value) is str and _NUMERAL.fullmatch(value)
        if is_numeral and Decimal(str(float(value))) == Decimal(value):
            numbers[name] = float(value)
    return {**arguments, **numbers}


def steps_of(plan: Action) -> list[Step]:
    return convert(plan.arguments.get("steps", []), list[Step])
