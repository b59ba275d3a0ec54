"""Check arguments against a JSON Schema, in bounded time.

The answer is yes, no, or yes as far as can be told. In the last case `check` says what it could not
tell, and the call goes to a person. `schema_dialects` reads the schema, `patterns` matches its
patterns, and the `jsonschema-rs` package does the rest.
"""

import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import lru_cache
from itertools import pairwise
from math import inf
from time import thread_time
from typing import TYPE_CHECKING, Any

from jsonschema_rs import Draft202012Validator, RegexOptions, ValidationError, validator_for
from jsonschema_rs import ValidationErrorKind as Kind
from msgspec import json

from sayso.core.action import Arguments
from sayso.core.arguments import BadArguments, Misfit, canonical
from sayso.core.errors import UsageError
from sayso.core.schema_dialects import IN_TIME, IS_SCHEMA, UNREAD, FlatSchema, KeyPattern
from sayso.core.schema_types import Schema
from sayso.core.text import one_line

if TYPE_CHECKING:
    from regex import Pattern

# These are seconds of work and not of the clock, so a busy machine does not change an answer.
CHECK_SECONDS = 3.0
PATTERN_SECONDS = 0.25
_QUICK_MATCH = 0.002
# The validator lists every error or only the first, and a large value can have millions. All are
# listed while the schema's size times the value's, and the references followed, stay below these.
_LISTING_SIZE = 2**23
_LISTING_REFERENCES = 100
_ERRORS_TOLD = 5
_NAME_LIMIT = 80
_SPECIAL = re.compile(r"[$()*+.?[\\\]^{|}]")
# These can fail because something that is undecided was taken to hold.
_UNCERTAIN = (
    Kind.AnyOf,
    Kind.Contains,
    Kind.Not,
    Kind.OneOfMultipleValid,
    Kind.OneOfNotValid,
    Kind.UnevaluatedProperties,
    Kind.UnevaluatedItems,
)


class _Check:
    """One check of one call's arguments. The validator's keywords report to it."""

    def __init__(self) -> None:
        self.unchecked: dict[str, None] = {}
        self.references_left = inf
        self.is_late = self.met_other_letters = self.any_letter = False
        self._ends = thread_time() + CHECK_SECONDS
        self._undecided: set[str] = set()

    def in_time(self) -> bool:
        self.is_late = self.is_late or thread_time() > self._ends
        return not self.is_late

    def matches(self, pattern: str, text: str) -> bool | None:
        """None if that is undecided. The pattern is then not tried again for this call."""
        if pattern in self._undecided or not self.in_time():
            return None
        self.met_other_letters |= not text.isascii()
        compiled = _compiled(pattern, self.any_letter)
        if compiled:
            # Giving way to other threads can cost milliseconds, so only a slow match does it.
            for seconds, gives_way in ((_QUICK_MATCH, False), (PATTERN_SECONDS, True)):
                try:
                    return bool(compiled.search(text, timeout=seconds, concurrent=gives_way))
                except (TimeoutError, MemoryError):
                    continue
        why = "takes too long" if compiled else "cannot be read"
        self.unchecked[f"the pattern `{one_line(pattern, 80)}` {why}"] = None
        self._undecided.add(pattern)
        return None


@lru_cache(maxsize=1024)
def _compiled(pattern: str, any_letter: bool) -> "Pattern[str] | None":
    from sayso.core import patterns  # Most schemas have none, and its engine is slow to load.

    return patterns.compiled(pattern, any_letter)


_current: ContextVar[_Check] = ContextVar("sayso_schema_check")


class _Keyword:
    """The validator makes one for each place where the keyword stands. It fails by raising."""

    def __init__(self, schema: Schema, value: Any, path: list[str | int]) -> None:
        self.value = value


class _Unread(_Keyword):
    def validate(self, instance: Any) -> None:
        _current.get().unchecked[self.value] = None


class _InTime(_Keyword):
    def validate(self, instance: Any) -> None:
        state = _current.get()
        state.references_left -= 1
        if state.references_left < 0 or not state.in_time():
            raise TimeoutError


class _Pattern(_Keyword):
    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and _current.get().matches(self.value, instance) is False:
            raise ValueError(f"the value does not match '{self.value}'")


class _IsSchema(_Keyword):
    def __init__(self, schema: Schema, value: Any, path: list[str | int]) -> None:
        built_in = {"$schema": value, "$ref": value}
        self._draft = validator_for(built_in, offline=True, validate_formats=False)

    def validate(self, instance: Any) -> None:
        if not self._draft.is_valid(instance):
            raise ValueError("the value is not a valid JSON Schema")


class _UniqueItems(_Keyword):
    """The validator's own takes quadratic time on large integers."""

    def validate(self, instance: Any) -> None:
        is_asked = self.value and isinstance(instance, list)
        if is_asked and len(set(map(canonical, instance))) < len(instance):
            raise ValueError("the value has the same item twice")


_KEYWORDS: dict[str, Any] = {
    UNREAD: _Unread,
    IN_TIME: _InTime,
    IS_SCHEMA: _IsSchema,
    "pattern": _Pattern,
    "uniqueItems": _UniqueItems,
}


class _Validator:
    def __init__(self, flat: Schema) -> None:
        self._flat, self._size = flat, len(json.encode(flat))
        self._compiled = Draft202012Validator(
            flat,
            keywords=_KEYWORDS,
            offline=True,
            mask="the value",
            pattern_options=RegexOptions(size_limit=2**28),
        )

    def errors(self, value: Any) -> list[ValidationError]:
        state = _current.get()
        if self._compiled.is_valid(value) or state.is_late:
            return []
        if self._size * len(json.encode(value)) <= _LISTING_SIZE:
            state.references_left = _LISTING_REFERENCES
            errors = list(self._compiled.iter_errors(value))
            is_whole, state.references_left = state.references_left >= 0, inf
            if is_whole:
                return errors
        try:
            self._compiled.validate(value)
        except ValidationError as error:
            return [error]
        # A pattern that failed at first has run out of time since, and `unchecked` says so.
        return []

    def cause(self, error: ValidationError) -> tuple[list[str | int], ValidationError]:
        """For a union: the place and the error in the branch that the value came closest to."""
        path = error.instance_path
        if not (
            isinstance(error.kind, Kind.AnyOf | Kind.OneOfNotValid) and _current.get().in_time()
        ):
            return path, error
        branches: Any = self._flat
        for step in error.schema_path:
            branches = branches[step if isinstance(branches, list) else str(step)]
        failures, value = [], error.instance
        for branch in branches:
            inner = _Validator({"$defs": self._flat["$defs"], "allOf": [branch["if"]]})
            if _current.get().in_time() and (errors := inner.errors(value)):
                failures.append((min(map(_closeness, errors)), inner, errors[0]))
        failures.sort(key=lambda failure: failure[0], reverse=True)
        if not failures or (failures[0][0] == (False, 0) and len(failures) > 1):
            return path, error
        _, inner, closest = failures[0]
        rest, error = inner.cause(closest)
        return path + rest, error


def _closeness(error: ValidationError) -> tuple[bool, int]:
    """A branch was not meant if the value has another type, or another tag in one of its fields."""
    depth = len(error.instance_path)
    is_tag = depth == 1 and isinstance(error.kind, Kind.Constant)
    return not (is_tag or (depth == 0 and isinstance(error.kind, Kind.Type))), depth


def require_well_formed(schema: Schema) -> None:
    """For a schema's own author, who would rather hear of a slip than see calls wait."""
    for fault in FlatSchema(schema, str).malformed:
        raise UsageError(f"The schema is not valid JSON Schema: {fault}.")


def check(schema: Schema, arguments: Arguments, *, checked_again: bool = False) -> tuple[str, ...]:
    """Raises `Misfit` if the schema refuses them. Returns a sentence for what was not checked.

    If they are `checked_again` by the tool, which may be Python or Rust, `\\w` may be any letter.
    """
    state = _Check()
    token = _current.set(state)
    try:
        validator = _validator(schema, arguments)
        errors = validator.errors(arguments)
        if errors and checked_again and state.met_other_letters:
            state.any_letter = True
            validator = _validator(schema, arguments)
            errors = validator.errors(arguments)
        if state.is_late:
            raise BadArguments(
                f"checking them takes more than the limit of {CHECK_SECONDS:g} seconds"
            )
        if state.unchecked:
            errors = [error for error in errors if _is_certain(error)]
        if errors:
            told = [_explained(*validator.cause(error)) for error in errors[:_ERRORS_TOLD]]
            raise Misfit("; ".join(told))
    finally:
        _current.reset(token)
    causes = list(state.unchecked)[:_ERRORS_TOLD]
    return tuple(f"The arguments were not fully checked: {cause}." for cause in causes)


def _is_certain(error: ValidationError) -> bool:
    """An undecided `if` may have chosen the wrong branch. Each `$ref` has a `then` of our own."""
    steps = pairwise([*error.evaluation_path, None])
    in_branch = any(step in ("then", "else") and after != "$ref" for step, after in steps)
    return not (in_branch or isinstance(error.kind, _UNCERTAIN))


def _validator(schema: Schema, arguments: Arguments) -> _Validator:
    encoded = json.encode(schema)
    if b'"patternProperties"' not in encoded:
        return _lasting_validator(encoded)
    # The validator would match names with an engine of its own, which has no time limit. So each
    # pattern is matched here, and replaced by a list of the names that match it in this call.
    names = set(_names(arguments))

    def listed(pattern: str) -> str | None:
        found = {name: _current.get().matches(pattern, name) for name in names}
        if None in found.values():
            return None
        spelt = [_SPECIAL.sub(r"\\\g<0>", name) for name in names if found[name]]
        return f"^(?:{'|'.join(spelt)})$" if spelt else "a^"

    return _built(schema, listed)


@lru_cache(maxsize=1024)
def _lasting_validator(encoded: bytes) -> _Validator:
    return _built(json.decode(encoded), str)


def _built(schema: Schema, key_pattern: KeyPattern) -> _Validator:
    try:
        return _Validator(FlatSchema(schema, key_pattern).schema)
    except (ValueError, RecursionError):
        return _Validator({UNREAD: "the schema is too large"})


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for part in value.values() if isinstance(value, dict) else value if type(value) is list else ():
        yield from _names(part)


def _explained(path: list[str | int], error: ValidationError) -> str:
    """No value is quoted, since it may be secret or huge."""
    match error.kind:
        case Kind.AdditionalProperties(names) | Kind.UnevaluatedProperties(names):
            words = f"there is no field {', '.join(repr(_name(n)) for n in names[:_ERRORS_TOLD])}"
        case Kind.PropertyNames(inner):
            words = f"the name {_name(inner.instance)!r} is not allowed"
        case Kind.Enum(options):
            words = f"the value is not one of {json.encode(options).decode()}"
        case Kind.FalseSchema() | Kind.Not():
            words = "the schema does not allow this value here"
        case Kind.Type() | Kind.Required():
            words = error.message.replace('"', "'")
        case _:
            words = error.message
    where = ".".join(map(_name, path))
    return one_line(f"{where}: {words}" if where else words, 300)


def _name(step: object) -> str:
    """A long one is left out whole, because a secret that was cut would not be found and masked."""
    return str(step) if len(str(step)) <= _NAME_LIMIT else "…"
