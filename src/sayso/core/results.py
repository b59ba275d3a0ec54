"""Turn whatever a tool returned into JSON that can be stored. This never fails a call."""

from typing import Any

from msgspec import json

from sayso.core.secrets import Scrubber
from sayso.core.text import clip

STORED_LIMIT = 8 * 1024 * 1024


def storable(value: Any, scrubber: Scrubber) -> Any:
    if value is None or type(value) is bool:
        return value
    if type(value) is str:
        return clip(scrubber.text(value), STORED_LIMIT)
    from pydantic_core import to_json

    try:
        encoded = to_json(value, fallback=repr, inf_nan_mode="strings")
        if len(encoded) <= STORED_LIMIT:
            return scrubber.value(json.decode(encoded))
        text = encoded.decode()
    except Exception:
        text = _described(value)
    return clip(scrubber.text(text), STORED_LIMIT)


def _described(value: Any) -> str:
    try:
        return repr(value)
    except Exception:
        return f"<a {type(value).__name__} that cannot be shown>"


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else json.encode(result).decode()
