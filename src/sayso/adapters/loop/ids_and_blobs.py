"""Keep the ids and base64 of a history out of masking.

A PIN can occur in them by chance, and masking it there would leave a history that the API refuses.
"""

import re
from collections.abc import Iterator
from typing import Any

from sayso.core.secrets import MASK, VERBATIM, Scrubber

_IDS = {"id", "call_id", "tool_call_id", "tool_use_id"}
_BLOBS = {"file_id", "file_data", "signature", "thought_signature"}
_BLOBS |= {"encrypted_content", "encrypted_index"}
_BLOB_OF_TYPE = {"base64": "data", "redacted_thinking": "data", "image_generation_call": "result"}
_DATA_URL = re.compile(r"data:[^,\s]*;base64,[\w+/=-]*")


def set_aside(messages: list[Any], scrubber: Scrubber) -> list[str]:
    """Take the ids and blobs out of `messages`, and leave each one's index in its place."""
    taken: list[str] = []
    for holder, key in list(_fields(messages)):
        if isinstance(value := holder[key], str) and (
            key in _IDS or (_is_blob(holder, key) and not _is_secret(value, scrubber))
        ):
            holder[key] = {VERBATIM: len(taken)}
            taken.append(value)
    return taken


def put_back(messages: list[Any], taken: list[str]) -> None:
    for holder, key in list(_fields(messages)):
        if isinstance(holder[key], dict) and VERBATIM in holder[key]:
            holder[key] = taken[holder[key][VERBATIM]]


def _fields(value: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Every field outside a call's arguments, in which the model chooses the names."""
    if isinstance(value, list):
        for item in value:
            yield from _fields(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in ("input", "arguments"):
                yield value, key
                yield from _fields(item)


def _is_blob(holder: dict[str, Any], key: str) -> bool:
    if key in ("url", "image_url"):
        return bool(_DATA_URL.fullmatch(holder[key]))
    is_audio = key == "data" and "format" in holder
    return is_audio or key in _BLOBS or key == _BLOB_OF_TYPE.get(str(holder.get("type")))


def _is_secret(blob: str, scrubber: Scrubber) -> bool:
    """A blob that is a secret from end to end, such as a key file, is still masked."""
    return scrubber.text(blob).rpartition(",")[2] == MASK
