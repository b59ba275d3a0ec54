"""A history as a suspended run stores it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sayso.adapters.loop.formats import Format
from sayso.agent.run import Run
from sayso.agent.tool import secret_names
from sayso.core.errors import UsageError
from sayso.core.ids import new_token
from sayso.core.secret_arguments import masked
from sayso.core.secrets import MASK, VERBATIM, Scrubber
from sayso.requests.runs import Release, Wake

_IDS = {"id", "call_id", "tool_call_id", "tool_use_id"}
_BLOBS = {"file_id", "file_data", "signature", "thought_signature"}
_BLOBS |= {"encrypted_content", "encrypted_index"}
_BLOB_OF_TYPE = {"base64": "data", "redacted_thinking": "data", "image_generation_call": "result"}
_DATA_URL = re.compile(r"data:[^,\s]*;base64,[\w+/=-]*")


class RestoredHistory(list[Any]):
    """A history out of a checkpoint. It remembers what masking or trimming took from it."""

    turn: str | None
    """The key of the turn that was open, which came from its arguments before they were masked."""
    last: Any
    owed: list[str]


def checkpoint(
    run: Run, api: Format, items: list[Any], turn: str | None, owed: Iterable[str]
) -> dict[str, Any]:
    messages, intact = _plain(items), len(items)
    names = secret_names(run.gate.tools)
    for index, item in enumerate(messages):
        for call in api.calls(item):
            given = call.arguments
            shown, secrets = masked(call.name, given, names)
            if shown is not given:
                run.transcript.hide(secrets)
                call.arguments_slot.set(shown)
                intact = min(intact, index)
    scrubber = run.transcript.scrubber
    taken = _set_aside(messages, scrubber)
    if scrubber:
        original, messages = messages, scrubber.strings(messages)
        intact = next((n for n in range(intact) if messages[n] != original[n]), intact)
    messages[intact:] = map(api.after_change, messages[intact:])
    return {"messages": messages, VERBATIM: {"turn": turn, "owed": list(owed), "opaque": taken}}


def restore(state: Any) -> RestoredHistory:
    if not (isinstance(state, Mapping) and state.keys() == {"messages", VERBATIM}):
        raise UsageError("This checkpoint was not stored by `answer(..., suspend=True)`.")
    history, kept = RestoredHistory(_plain(state["messages"])), state[VERBATIM]
    _put_back(history, kept["opaque"])
    history.turn, history.owed = kept["turn"], kept["owed"]
    history.last = history[-1] if history else None
    return history


def drop(run: Run) -> None:
    """Drop a checkpoint that the conversation has gone past, unless a worker has woken it."""
    holder = new_token()
    if run.gate.service.ask(Wake(run.id, holder, tenant=run.tenant)):
        run.gate.service.ask(Release(run.id, holder, tenant=run.tenant))


def _plain(value: Any) -> Any:
    """A copy, with each SDK object as its SDK would send it."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "model_dump"):
        local = getattr(value, "__api_exclude__", None)
        return value.model_dump(
            mode="json", by_alias=True, exclude_unset=True, exclude=local, warnings=False
        )
    return value


def _set_aside(messages: list[Any], scrubber: Scrubber) -> list[str]:
    """Take the ids and blobs out of `messages`, and leave each one's index in its place.

    A PIN can occur in them by chance, and masking it there would make the API refuse the history.
    """
    taken: list[str] = []
    for holder, key in list(_fields(messages)):
        if isinstance(value := holder[key], str) and (
            key in _IDS or (_is_blob(holder, key) and not _is_secret(value, scrubber))
        ):
            holder[key] = {VERBATIM: len(taken)}
            taken.append(value)
    return taken


def _put_back(messages: list[Any], taken: list[str]) -> None:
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
    if key in ("url", "image_url", "audio_url"):
        return bool(_DATA_URL.fullmatch(holder[key]))
    is_audio = key == "data" and "format" in holder
    return is_audio or key in _BLOBS or key == _BLOB_OF_TYPE.get(str(holder.get("type")))


def _is_secret(blob: str, scrubber: Scrubber) -> bool:
    """A blob that is a secret from end to end, such as a key file, is still masked."""
    return scrubber.text(blob).rpartition(",")[2] == MASK
