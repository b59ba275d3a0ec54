"""Check arguments against a JSON Schema."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from msgspec import json
from referencing import Registry
from referencing.exceptions import Unresolvable

from sayso.core.action import Arguments
from sayso.core.arguments import BadArguments
from sayso.core.errors import UsageError
from sayso.core.text import one_line


def validator(schema: dict[str, Any]) -> Validator:
    return _validator(json.encode(schema))


@lru_cache(maxsize=1024)
def _validator(encoded: bytes) -> Validator:
    schema = json.decode(encoded)
    try:
        kind = validator_for(schema, default=Draft202012Validator)
        kind.check_schema(schema)
    except (SchemaError, TypeError, AttributeError, ValueError, RecursionError) as error:
        cause = error.message if isinstance(error, SchemaError) else str(error)
        raise UsageError(f"The schema is not valid JSON Schema: {one_line(cause)}") from None
    # An empty registry: a `$ref` never makes this process fetch a URL.
    check: Validator = _with_safe_patterns(kind)(schema, registry=Registry())
    return check


@cache
def _with_safe_patterns(kind: type[Validator]) -> Any:
    return extend(kind, {"pattern": _pattern})  # type: ignore[no-untyped-call]


def _pattern(check: Validator, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matcher(pattern)(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Callable[[str], object]:
    """In linear time. `re` can backtrack for hours on a short value, and stops all threads."""
    import pydantic_core

    try:
        return pydantic_core.SchemaValidator({"type": "str", "pattern": pattern}).isinstance_python
    except pydantic_core.SchemaError:
        # Only `re` has look-around and back-references.
        return re.compile(pattern).search


def check(schema: dict[str, Any], arguments: Arguments) -> None:
    """Raises `BadArguments` unless the schema accepts them."""
    try:
        errors = list(islice(validator(schema).iter_errors(arguments), 5))
    except (Unresolvable, RecursionError) as error:
        raise BadArguments(f"the tool's schema has a `$ref` that leads nowhere: {error}") from None
    if errors:
        raise BadArguments("; ".join(_explain(error) for error in errors))


def _explain(error: Any) -> str:
    # The library's messages quote the value, which may be secret or huge.
    where = ".".join(map(str, error.absolute_path))
    message = error.message.replace(repr(error.instance), "the value", 1)
    if error.validator in ("required", "additionalProperties"):
        message = error.message
    return one_line(f"{where}: {message}" if where else message, 300)
