"""Between outcomes and LangGraph's messages, commands and interrupts."""

from collections.abc import Callable
from typing import Any

from langchain_core import messages as lc
from langgraph.errors import ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Send, interrupt
from msgspec.structs import replace

from sayso.adapters.bridge import Answer, FrameworkCall
from sayso.agent.waiting import RAN
from sayso.core.conversation import field
from sayso.core.outcome import Outcome
from sayso.core.results import as_text

Result = lc.ToolMessage | Command[Any]
_PARTS = "langgraph_result"


def suspend(notices: list[dict[str, Any]]) -> None:
    while True:
        # `interrupt` returns each earlier resume's value before it raises. Those decide nothing.
        interrupt({"sayso": sorted(notices, key=lambda notice: notice["sayso_action"])})


def waiting_for(result: Any) -> list[str]:
    """The actions that a run suspended for, from what `invoke` or `get_state` returned."""
    interrupts = field(result, "__interrupt__") or field(result, "interrupts") or ()
    notices = (n for found in interrupts for n in field(found.value, "sayso") or ())
    return sorted({notice["waits_for"] for notice in notices})


def stored(result: Any) -> Any:
    """A plain message is stored as its content. Anything else has to be rebuilt on a replay."""
    if isinstance(result, lc.ToolMessage) and result.artifact is None:
        return result.content
    result = result.args[0] if isinstance(result, ParentCommand) else result
    parts = []
    for part in result if isinstance(result, list) else [result]:
        if isinstance(part, Command):
            goto = part.goto if isinstance(part.goto, list | tuple) else [part.goto]
            targets = [[to.node, to.arg] if isinstance(to, Send) else to for to in goto]
            parts.append({"graph": part.graph, "update": part.update, "goto": targets})
        else:
            parts.append({"content": part.content, "artifact": part.artifact})
    return {_PARTS: parts}


def _rebuilt(kept: Any, reply: Callable[..., lc.ToolMessage]) -> Any:
    if not (isinstance(kept, dict) and _PARTS in kept):
        blocks = isinstance(kept, list) and all(field(block, "type") for block in kept)
        return reply(kept if kept and blocks else as_text(kept))
    parts: list[Result] = []
    for part in kept[_PARTS]:
        if "content" in part:
            parts.append(reply(part["content"], artifact=part["artifact"]))
            continue
        update = part["update"]
        if isinstance(update, dict) and isinstance(update.get("messages"), list):
            update["messages"] = messages = lc.convert_to_messages(update["messages"])
            if messages and isinstance(messages[-1], lc.ToolMessage):
                messages[-1] = reply(messages[-1].content)
        goto = [Send(*to) if isinstance(to, list) else to for to in part["goto"]]
        parts.append(Command(graph=part["graph"], update=update, goto=goto))
    return parts[0] if len(parts) == 1 else parts


def result_of(request: ToolCallRequest, call: FrameworkCall, answer: Answer) -> Result:
    def reply(content: Any, **fields: Any) -> lc.ToolMessage:
        name = request.tool_call["name"]
        return lc.ToolMessage(content, tool_call_id=call.id, name=name, **fields)

    outcome = answer.outcome
    if answer.pause:
        raise answer.pause.__cause__ or answer.pause
    if outcome.code not in RAN:
        return reply(answer.text, status="error" if answer.failed else "success")
    result: Result = call.returned[0] if call.returned else _rebuilt(outcome.result, reply)
    if isinstance(result, ParentCommand):
        raise result
    for part in () if answer.as_asked else result if isinstance(result, list) else [result]:
        for message in field(field(part, "update"), "messages") or [part]:
            if field(message, "tool_call_id") == call.id:
                message.content = Outcome(replace(outcome.action, result=message.text)).message
    return result
