"""Frameworks take arguments that their schemas refuse, such as "900" for a number.

The gate then judges the arguments as the framework reads them: a limit of 500 sees 900.
"""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from sayso.agent.validators import Reading, Validator
from sayso.core import arguments, as_sent
from sayso.core.action import Arguments
from sayso.core.arguments import BadArguments

Reader = Callable[[Arguments], Any]
"""A framework's own validation. It gives the tool's values as a model or by name, or raises."""


class FrameworkValidator(Validator):
    def __init__(self, strict: Validator, read: Reader) -> None:
        self.schema, self.omissions = strict.schema, strict.omissions
        self._strict, self._read = strict, read

    def read(self, sent: Arguments) -> Reading:
        try:
            return self._strict.read(sent)
        except BadArguments:
            # A strict schema requires even the arguments that have a default.
            for with_defaults in (False, True):
                with contextlib.suppress(Exception):
                    respelt = _respelt(sent, self._values(sent), with_defaults)
                    shown, _, values, _, findings = self._strict.read(respelt)
                    if self._values(respelt) == self._values(sent):
                        marks = as_sent.difference(shown, sent) or {}
                        return Reading(shown, marks, values, arguments.parse(sent), findings)
            # What the framework refuses too is left for the gate to explain.
            raise

    def _values(self, given: Arguments) -> Any:
        return _plain(self._read(arguments.parse(given)))


def _plain(value: Any) -> Any:
    """Read field by field, since a model's serializer may hide what the tool gets."""
    if isinstance(value, BaseModel):
        known = type(value).model_fields
        aliases = {
            n: f.validation_alias for n, f in known.items() if type(f.validation_alias) is str
        }
        return {aliases.get(name, name): _plain(item) for name, item in value}
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Decimal | set | frozenset):
        return value
    return arguments.parse({"value": value})["value"]


def _respelt(sent: Any, read: Any, with_defaults: bool) -> Any:
    if isinstance(sent, dict) and isinstance(read, dict):
        both = {k: _respelt(item, read[k], with_defaults) for k, item in sent.items() if k in read}
        return read | both if with_defaults else both
    if isinstance(sent, list) and isinstance(read, list) and len(sent) == len(read):
        return [_respelt(*pair, with_defaults) for pair in zip(sent, read, strict=True)]
    # `true` is no amount, a decimal keeps its digits, and a set's order differs between processes.
    return sent if isinstance(sent, bool) or isinstance(read, Decimal | set | frozenset) else read
