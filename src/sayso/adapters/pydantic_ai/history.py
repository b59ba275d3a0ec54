"""What a message history says: the conversation, and the calls that are still open."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults
from pydantic_ai import messages as parts

from sayso.adapters.bridge import tool_call
from sayso.adapters.bridge.late_calls import LateCall, brought_up_to_date, repeated_by
from sayso.agent.run import Run
from sayso.core.conversation import ChatMessage, field, read

REPEATED = "sayso_repeats"
"""In a call's metadata: its approval only repeats it, and is nobody's decision."""
_ROLES = {"system-prompt": "system", "user-prompt": "user"}


def waiting_for(result: Any) -> list[str]:
    """The actions that a run suspended for, from its result or its output."""
    output = field(result, "output") or result
    notices = output.metadata.values() if isinstance(output, DeferredToolRequests) else ()
    return sorted({notice["waits_for"] for notice in notices if "sayso_action" in notice})


def resumption(
    history: Sequence[parts.ModelMessage], own: DeferredToolResults | None = None
) -> DeferredToolResults | None:
    """`deferred_tool_results` that repeat the suspended calls, and approve none.

    `own` has the application's answers to the requests that are not sayso's. With nothing to
    answer this gives None, and the run makes the calls that the conversation has gone past.
    """
    own = own or DeferredToolResults()
    ids = {call.tool_call_id for call in open_calls(history)} - {*own.approvals, *own.calls}
    results = DeferredToolResults(
        approvals=dict.fromkeys(sorted(ids), True), metadata={id: {REPEATED: True} for id in ids}
    )
    results.update(own)
    return results if results.approvals or results.calls else None


def repeating(due: list[LateCall], history: Sequence[parts.ModelMessage]) -> parts.ModelResponse:
    """The history's own arguments are preferred, since masked secrets may fail validation."""
    replies = (message for message in history if isinstance(message, parts.ModelResponse))
    asked = {(c.tool_name, c.tool_call_id): c.args for reply in replies for c in reply.tool_calls}
    given = (asked.get((c.tool, c.action.call_id)) if c.action.secret_digest else None for c in due)
    calls = zip(due, given, strict=True)
    return parts.ModelResponse(
        [parts.ToolCallPart(c.tool, own or c.arguments, c.id) for c, own in calls]
    )


def up_to_date(run: Run, history: Sequence[Any]) -> list[parts.ModelMessage]:
    repeated = repeated_by(field(part, "tool_call_id") for said in history for part in said.parts)

    def fresh(part: Any) -> Any:
        is_result = isinstance(part, parts.ToolReturnPart)
        text = is_result and brought_up_to_date(run, part.content, repeated)
        return replace(part, content=text) if text else part

    return [replace(message, parts=[*map(fresh, message.parts)]) for message in history]


def open_calls(history: Sequence[parts.ModelMessage]) -> list[parts.ToolCallPart]:
    answered = set()
    for message in reversed(history):
        if isinstance(message, parts.ModelResponse):
            return [call for call in message.tool_calls if call.tool_call_id not in answered]
        answered |= {field(part, "tool_call_id") for part in message.parts}
    return []


def conversation(history: Sequence[parts.ModelMessage]) -> Iterator[ChatMessage]:
    for message in history:
        if isinstance(message, parts.ModelResponse):
            thinking = message.thinking if message.tool_calls else None
            said = "\n".join(filter(None, (thinking, message.text)))
            calls = (tool_call(c.tool_call_id, c.tool_name, c.args) for c in message.tool_calls)
            yield ChatMessage("assistant", said, tuple(calls))
            continue
        for part in message.parts:
            if isinstance(part, parts.ToolReturnPart):
                yield ChatMessage("tool", part.model_response_str(), answers=part.tool_call_id)
            else:
                role = _ROLES.get(part.part_kind, "system")
                yield from read({"role": role, "content": field(part, "content")})
