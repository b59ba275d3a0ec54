"""What a session's events say: the conversation, and the calls that sayso has suspended."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from google.adk.events import Event
from google.adk.utils.content_utils import SKIP_THOUGHT_SIGNATURE_VALIDATOR
from google.genai import types

from sayso.adapters.bridge import tool_call
from sayso.adapters.bridge.late_calls import LateCall, brought_up_to_date, repeated_by
from sayso.agent.run import Run
from sayso.core.conversation import ChatMessage, field
from sayso.core.errors import UsageError
from sayso.core.results import as_text, storable
from sayso.core.secrets import NO_SECRETS

_CONFIRMATION = "adk_request_confirmation"


def waiting_for(events: Iterable[Event]) -> list[str]:
    """The actions that a run suspended for, from its events or its session's."""
    return sorted({notice["waits_for"] for _, notice in _notices(events).values()})


def resumption(events: Iterable[Event]) -> types.Content:
    """The `new_message` that repeats the suspended calls. The store decides each."""
    notices = _notices(events)
    # A message may answer only one invocation. The plugin makes the earlier ones' calls again.
    latest = [invocation for invocation, _ in notices.values()][-1:]
    responses = (
        types.FunctionResponse(id=id, name=_CONFIRMATION, response={"confirmed": True})
        for id, (invocation, _) in notices.items()
        if invocation in latest
    )
    parts = [types.Part(function_response=response) for response in responses]
    if not parts:
        raise UsageError("These events have no call that sayso suspended, so none can be resumed.")
    return types.Content(role="user", parts=parts)


def resumed_by(message: types.Content, events: Iterable[Event]) -> list[str]:
    """The actions whose suspended calls a new message repeats."""
    ids = {part.function_response.id for part in message.parts or () if part.function_response}
    notices = _notices(events) if ids else {}
    return [notice["sayso_action"] for id, (_, notice) in notices.items() if id in ids]


def _notices(events: Iterable[Event]) -> dict[str | None, tuple[str, dict[str, Any]]]:
    """The open suspensions with their invocations, by the id of ADK's request."""
    notices: dict[str | None, tuple[str, dict[str, Any]]] = {}
    for event in events:
        for call in event.get_function_calls():
            if notice := _notice(call):
                notices[call.id] = event.invocation_id, notice
            elif repeated := repeated_by([call.id]):
                notices = {k: n for k, n in notices.items() if n[1]["sayso_action"] not in repeated}
        for response in event.get_function_responses():
            notices.pop(response.id, None)
    return notices


def repeated_since_resuming(events: Sequence[Event]) -> set[str] | None:
    """The actions whose calls were made again, or None if the last message was no resumption."""
    asked: list[str | None] = []
    for event in reversed(events):
        if event.author == "user":
            resumes = any(r.name == _CONFIRMATION for r in event.get_function_responses())
            return repeated_by(asked) if resumes else None
        asked += [call.id for call in event.get_function_calls()]
    return None


def repeating(due: Sequence[LateCall]) -> types.Content:
    calls = (types.FunctionCall(id=call.id, name=call.tool, args=call.arguments) for call in due)
    # Gemini takes this in place of a signature, on a call that it did not make.
    unsigned = SKIP_THOUGHT_SIGNATURE_VALIDATOR
    parts = [types.Part(function_call=call, thought_signature=unsigned) for call in calls]
    return types.ModelContent(parts)


def bring_up_to_date(run: Run, contents: Sequence[types.Content]) -> None:
    parts = [part for content in contents for part in content.parts or ()]
    repeated = repeated_by(field(part.function_response, "id") for part in parts)
    for part in parts:
        if (answer := part.function_response) and (
            text := brought_up_to_date(run, field(answer.response, "result"), repeated)
        ):
            part.function_response = answer.model_copy(update={"response": {"result": text}})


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
