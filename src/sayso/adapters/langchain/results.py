"""Between outcomes and LangGraph's messages, commands and interrupts."""

from dataclasses import dataclass
from typing import Any

from langchain_core import messages as lc
from langgraph.errors import ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest, msg_content_output
from langgraph.types import Command, Send, interrupt

from sayso.adapters.bridge import Answer, FrameworkCall
from sayso.agent.typed_results import typed
from sayso.core.conversation import field
from sayso.core.results import TypedResult

Result = lc.ToolMessage | Command[Any]
_PARTS = "langgraph_result"
_FOR_THE_MODEL = "sayso_for_the_model"


def suspend(notices: list[dict[str, Any]]) -> None:
    while True:
        # `interrupt` returns each earlier resume's value before it raises. Those decide nothing.
        interrupt({"sayso": sorted(notices, key=lambda notice: notice["sayso_action"])})


def waiting_for(result: Any) -> list[str]:
    """The actions that a run suspended for, from what `invoke` or `get_state` returned."""
    interrupts = field(result, "__interrupt__") or field(result, "interrupts") or ()
    notices = (n for found in interrupts for n in field(found.value, "sayso") or ())
    return sorted({notice["waits_for"] for notice in notices})


def stored(result: Any) -> TypedResult:
    """A plain message is stored as its content. Anything else has to be rebuilt on a replay."""
    result = result.args[0] if isinstance(result, ParentCommand) else result
    parts = [_stored_part(part) for part in (result if isinstance(result, list) else [result])]
    plain = len(parts) == 1 and parts[0].keys() == {"content"}
    return typed(parts[0]["content"] if plain else {_PARTS: tuple(parts)}, (lc.BaseMessage,))


def _stored_part(part: Result) -> dict[str, Any]:
    if isinstance(part, Command):
        goto = part.goto if isinstance(part.goto, list | tuple) else [part.goto]
        targets = [[to.node, to.arg] if isinstance(to, Send) else to for to in goto]
        return {"graph": part.graph, "update": part.update, "goto": targets}
    kept: dict[str, Any] = {"content": part.content}
    if part.artifact is not None:
        kept["artifact"] = part.artifact
    for name in ("additional_kwargs", "response_metadata"):
        if entries := getattr(part, name):
            kept[name] = entries
    return kept


def for_the_model(message: lc.ToolMessage) -> lc.ToolMessage:
    """With the words that were kept out of it because it might have been the final answer."""
    content = message.response_metadata.get(_FOR_THE_MODEL)
    return message.model_copy(update={"content": content}) if content else message


@dataclass
class Reply:
    """The gate's answer to one call, in LangGraph's types."""

    request: ToolCallRequest
    call: FrameworkCall
    answer: Answer
    messages_key: str

    def result(self) -> Any:
        answer = self.answer
        answer.raise_if_paused()
        if not answer.has_value:
            message = self._message(
                answer.user_text, status="error" if answer.failed else "success"
            )
            return self._telling_the_model(message, answer.text)
        result = self._rebuilt(answer.value) if answer.replayed else answer.value
        if isinstance(result, ParentCommand):
            self.with_note(result.args[0])
            raise result
        return self.with_note(result)

    def with_note(self, result: Any) -> Any:
        note = self.answer.note
        for message in self._tool_messages(result) if note else ():
            if message.tool_call_id == self.call.id:
                own = message.content
                noted = (
                    note + own if isinstance(own, str) else [{"type": "text", "text": note}, *own]
                )
                self._telling_the_model(message, noted)
        return result

    def _telling_the_model(self, message: lc.ToolMessage, content: Any) -> lc.ToolMessage:
        """A turn with a `return_direct` tool may end the run, and the user then reads `content`."""
        turn = self.call.conversation[-1].calls if self.call.conversation else ()
        names = {self.request.tool_call["name"], *(call.name for call in turn)}
        tools = (self.request.tool, *self.request.runtime.tools)
        if any(tool and tool.return_direct and tool.name in names for tool in tools):
            message.response_metadata = {**message.response_metadata, _FOR_THE_MODEL: content}
        else:
            message.content = content
        return message

    def _message(self, content: Any, **fields: Any) -> lc.ToolMessage:
        name = self.request.tool_call["name"]
        return lc.ToolMessage(content, tool_call_id=self.call.id, name=name, **fields)

    def _tool_messages(self, result: Any) -> list[lc.ToolMessage]:
        found = []
        for part in result if isinstance(result, list) else [result]:
            messages = [part]
            if isinstance(part, Command):
                update = part.update
                messages = update if isinstance(update, list) else field(update, self.messages_key)
                if not isinstance(messages, list):
                    continue
                for index, message in enumerate(messages):
                    if isinstance(message, dict) and "tool_call_id" in message:
                        (messages[index],) = lc.convert_to_messages([message])
            found += [message for message in messages if isinstance(message, lc.ToolMessage)]
        return found

    def _rebuilt(self, kept: Any) -> Any:
        # A worker stores whatever a decorated function returns, but never with a tuple's type.
        kind = tuple if self.call.entry.tool.signature else tuple | list
        if not (isinstance(kept, dict) and isinstance(kept.get(_PARTS), kind)):
            return self._message(msg_content_output(kept))
        parts: list[Result] = []
        for part in kept[_PARTS]:
            if "content" in part:
                parts.append(self._message(**part))
            else:
                goto = [Send(*to) if isinstance(to, list) else to for to in part["goto"]]
                parts.append(Command(graph=part["graph"], update=part["update"], goto=goto))
        messages = self._tool_messages(parts)
        if messages and self.call.id not in (message.tool_call_id for message in messages):
            # This call joined an action that was proposed under another id.
            messages[-1].tool_call_id = self.call.id
        return parts[0] if len(parts) == 1 else parts
