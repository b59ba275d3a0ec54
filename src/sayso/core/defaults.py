"""The defaults that a JSON Schema declares."""

from copy import deepcopy
from typing import Any

from sayso.core import schemas
from sayso.core.action import Arguments
from sayso.core.arguments import BadArguments


def validated(schema: dict[str, Any], arguments: Arguments) -> Arguments:
    schemas.check(schema, arguments)
    filled: Arguments = _with_defaults(schema, arguments)
    try:
        if filled != arguments:
            schemas.check(schema, filled)
    except BadArguments:
        # Schemas often give a default, such as null, that they would not accept.
        return arguments
    return filled


def _with_defaults(schema: Any, value: Any) -> Any:
    if not isinstance(schema, dict):
        return value
    if isinstance(value, list):
        return [_with_defaults(schema.get("items"), item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = schema.get("properties", {})
    filled = {name: _with_defaults(fields.get(name), item) for name, item in value.items()}
    for name, field in fields.items():
        if name not in filled and isinstance(field, dict) and "default" in field:
            filled[name] = deepcopy(field["default"])
    return filled
