"""What a session's events say: the conversation, and the calls that sayso has suspended."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from google.adk.events import Event
from google.genai import types

from sayso.adapters.bridge import tool_call
from sayso.core.conversation import ChatMessage, field
from sayso.core.errors import UsageError
from sayso.core.results import as_text, storable
from sayso.core.secrets import NO_SECRETS

_CONFIRMATION = "adk_request_confirmation"


def waiting_for(events: Iterable[Event]) -> list[str]:
    """The actions that a run suspended for, from its events or its session's."""
    return sorted({notice["waits_for"] for notice in _notices(events).values()})


def resumption(events: Iterable[Event]) -> types.Content:
    """The `new_message` that repeats the suspended calls. The store decides each."""
    responses = (
        types.FunctionResponse(id=id, name=_CONFIRMATION, response={"confirmed": True})
        for id in _notices(events)
    )
    parts = [types.Part(function_response=response) for response in responses]
    if not parts:
        raise UsageError("These events have no call that sayso suspended, so none can be resumed.")
    return types.Content(role="user", parts=parts)


def _notices(events: Iterable[Event]) -> dict[str | None, dict[str, Any]]:
    """The suspensions that no later message has answered, by the id of ADK's request."""
    notices = {}
    for event in events:
        for call in event.get_function_calls():
            if notice := _notice(call):
                notices[call.id] = notice
        for response in event.get_function_responses():
            notices.pop(response.id, None)
    return notices


def _notice(call: types.FunctionCall) -> Any:
    notice = field(field(call.args, "toolConfirmation"), "payload")
    return notice if call.name == _CONFIRMATION and field(notice, "sayso_action") else None


def suspended_by_sayso(events: Sequence[Event], call_id: str | None) -> bool:
    """Whether the last request to confirm this call was the gate's, and not the tool's own."""
    for event in reversed(events):
        for call in event.get_function_calls():
            about = field(field(call.args, "originalFunctionCall"), "id")
            if call.name == _CONFIRMATION and about == call_id:
                return bool(_notice(call))
    return False


def conversation(events: Iterable[Event]) -> Iterator[ChatMessage]:
    for event in events:
        for response in event.get_function_responses():
            if response.name != _CONFIRMATION:
                text = as_text(storable(response.response, NO_SECRETS))
                yield ChatMessage("tool", text, answers=response.id)
        text = "\n".join(part.text for part in field(event.content, "parts") or () if part.text)
        asked = (call for call in event.get_function_calls() if call.name != _CONFIRMATION)
        calls = tuple(tool_call(call.id, call.name, call.args) for call in asked)
        if text or calls:
            yield ChatMessage("user" if event.author == "user" else "assistant", text, calls)
