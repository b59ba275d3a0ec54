"""How a model's reply ended, and what to say when that was early."""

from typing import Any

from sayso.adapters.loop.calls import ModelCall
from sayso.adapters.loop.formats import Format, Reply

CUT_OFF_LIMIT = 3
"""A model that is cut off this often in a row would go on for ever, at the user's cost."""
GIVING_UP = "I could not finish my reply. Please try again, or ask for less at a time."
PAUSED = frozenset({"pause_turn", "compaction"})
# Compatible servers have words of their own. One that is not known here permits no call.
_FINISHED = {"stop", "tool_calls", "function_call", "completed", "eos", "eos_token"}
_FINISHED |= {"end_turn", "tool_use", "stop_sequence"}


def is_early(ending: str | None) -> bool:
    return bool(ending) and str(ending).lower() not in _FINISHED | PAUSED


def cut_off_text(ending: str) -> str:
    return (
        f"[From the application, not from the user] Your reply was cut off ({ending}), so none of "
        "its calls was made. Do not say that they were. If it ran out of room, try again with "
        "fewer or shorter calls, or a shorter answer. If it was refused or filtered, do not repeat "
        "it; tell the user."
    )


def unpack(items: list[Any], start: int, api: Format) -> str | None:
    """Replace each whole response by its messages. Returns how the last reply ended, if known."""
    index, ending = start, None
    while index < len(items):
        if reply := api.reply(items[index]):
            items[index : index + 1], ending = reply
            index += len(reply.items) - 1
            if not is_early(ending):
                ending = api.ending(items[index]) or ending
        elif api.by_model(items[index]):
            ending = api.ending(items[index])
        index += 1
    return ending


def whole_calls(sample: Any, api: Format) -> list[ModelCall]:
    """The calls of a response or of its messages. One that was cut off has none."""
    listed = sample if isinstance(sample, list | tuple) else [sample]
    items, ending = api.reply(sample) or Reply(listed, None)
    return [] if is_early(ending) else [call for item in items for call in api.calls(item)]
