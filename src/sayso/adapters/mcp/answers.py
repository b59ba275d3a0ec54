"""Between a server's results, stored results, and what a client is told."""

import contextlib
from typing import Any

from mcp import types
from mcp.shared.exceptions import MCPError

from sayso.adapters.mcp.refusals import Refusal
from sayso.agent.waiting import RAN
from sayso.core.errors import FailedResult
from sayso.core.model_messages import edits_told
from sayso.core.outcome import Outcome
from sayso.core.results import as_text
from sayso.core.status import Code, Status

META_KEY = "sayso/action"
_PROTOCOL_META = "io.modelcontextprotocol/"
_NEEDS_A_VISIT = types.URL_ELICITATION_REQUIRED
_FAILED = (Code.TOOL_FAILED, Code.TOOL_MAY_HAVE_RUN)
_MAY_HAVE_RUN = (
    "Despite the error, its effect may have happened. Check before you try again; "
    "an identical call may go to a person."
)


def failure(result: types.CallToolResult) -> FailedResult:
    """For a result marked `isError`, which does not promise that nothing happened."""
    words = " ".join(block.text for block in result.content if block.type == "text")
    return FailedResult(words, stored(result))


def is_structured(result: types.CallToolResult) -> bool:
    """Null is a structured result too, which the SDK's model keeps apart only in this way."""
    return "structured_content" in result.model_fields_set


def stored(result: types.CallToolResult) -> Any:
    """A result that is only text is stored as that text, since reviewers read it."""
    whole = result.model_dump(
        mode="json", by_alias=True, exclude_none=True, exclude={"is_error", "result_type", "meta"}
    )
    if is_structured(result):
        whole.setdefault("structuredContent", None)
    if meta := {k: v for k, v in (result.meta or {}).items() if not k.startswith(_PROTOCOL_META)}:
        whole["_meta"] = meta
    match whole:
        case {"content": [{"type": "text", "text": str(text), **more}], **rest}:
            return whole if more or rest else text
    return whole


def text(words: str, *, error: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=words)], is_error=error)


def answer(outcome: Outcome, called: types.Tool | None, result_tool: str) -> types.CallToolResult:
    """`called` is the tool that the client called, or None if it called the `result_tool`."""
    action = outcome.action
    error = outcome.exception
    own = error.error if isinstance(error, Refusal) else error
    # A client acts on this code: it opens the link, and then repeats the call.
    if isinstance(own, MCPError) and (action.read_only or own.code == _NEEDS_A_VISIT):
        raise own
    refusal = error.result if isinstance(error, FailedResult) else action.result
    if outcome.code in RAN or (outcome.code in _FAILED and refusal is not None):
        result = _restored(outcome.result if outcome.code in RAN else refusal)
        result.is_error = outcome.code in _FAILED
        if action.edited:
            result.content.insert(0, types.TextContent(text=f"{edits_told(action)}It ran:"))
        if outcome.code is Code.TOOL_MAY_HAVE_RUN:
            result.content.append(types.TextContent(text=_MAY_HAVE_RUN))
    elif outcome.settled:
        result = text(outcome.message, error=outcome.status is not Status.SUCCEEDED)
        if outcome.stop:
            result.content.append(types.TextContent(text=f"Tell the user: {outcome.user_message}"))
    else:
        # Frameworks end a run after a few errors of one tool, and asking again is no error.
        how = f'To get the result, call {result_tool} with {{"id": "{action.id}"}}.'
        # The message may end with words for the user, and this is no part of them.
        result = text(f"{outcome.message}\n\n{how}", error=called is not None)
    if called and called.output_schema and not is_structured(result) and not result.is_error:
        # Clients raise on a success that lacks the structure of the tool's output schema.
        note = "This succeeded. It is marked as an error only because it has no structured result."
        result.content.append(types.TextContent(text=note))
        result.is_error = True
    facts = {"id": action.id, "status": action.status, "code": action.code, "stop": outcome.stop}
    result.meta = {**(result.meta or {}), META_KEY: facts}
    return result


def _restored(result: Any) -> types.CallToolResult:
    if isinstance(result, dict):
        with contextlib.suppress(ValueError):
            return types.CallToolResult.model_validate(result)
    return text(as_text(result), error=False)
