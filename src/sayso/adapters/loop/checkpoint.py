"""A history as a suspended run stores it."""

from collections.abc import Iterable, Mapping
from typing import Any

from sayso.adapters.loop import ids_and_blobs
from sayso.adapters.loop.formats import Format
from sayso.agent.run import Run
from sayso.agent.secret_arguments import masked
from sayso.core.errors import UsageError
from sayso.core.ids import new_token
from sayso.core.secrets import VERBATIM
from sayso.requests.runs import Release, Wake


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
    for index, item in enumerate(messages):
        for call in api.calls(item):
            shown, secrets = masked(call.name, call.arguments, run.gate.tools)
            if shown is not call.arguments:
                run.transcript.hide(secrets)
                call.arguments_slot.set(shown)
                intact = min(intact, index)
    scrubber = run.transcript.scrubber
    taken = ids_and_blobs.set_aside(messages, scrubber)
    if scrubber:
        original, messages = messages, scrubber.strings(messages)
        intact = next((n for n in range(intact) if messages[n] != original[n]), intact)
    messages[intact:] = map(api.after_change, messages[intact:])
    return {"messages": messages, VERBATIM: {"turn": turn, "owed": list(owed), "opaque": taken}}


def restore(state: Any) -> RestoredHistory:
    if not (isinstance(state, Mapping) and state.keys() == {"messages", VERBATIM}):
        raise UsageError("This checkpoint was not stored by `answer(..., suspend=True)`.")
    history, kept = RestoredHistory(_plain(state["messages"])), state[VERBATIM]
    ids_and_blobs.put_back(history, kept["opaque"])
    history.turn, history.owed = kept["turn"], kept["owed"]
    history.last = history[-1] if history else None
    return history


def drop(run: Run) -> None:
    """Drop a checkpoint that the conversation has gone past, unless a worker has woken it."""
    holder = new_token()
    if run.gate.service.ask(Wake(run.id, holder)):
        run.gate.service.ask(Release(run.id, holder))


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
