"""What the host sends to a hook, and what it reads back."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

from sayso.core.action import Arguments, RunInfo
from sayso.core.tools import Runner, ToolSpec

EventName = Literal["PreToolUse", "PostToolUse", "PostToolUseFailure"]
EVENTS: tuple[EventName, ...] = get_args(EventName)
Reply = dict[str, Any]
Id = Annotated[str, Meta(min_length=1, max_length=200)]
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array"}


class HostEvent(Struct, frozen=True):
    hook_event_name: EventName
    session_id: Id
    tool_name: Id
    tool_use_id: Id
    tool_input: Arguments
    cwd: str | None = None
    transcript_path: str | None = None
    agent_id: Id | None = None
    agent_type: str | None = None
    tool_response: Any = None
    error: str | None = None

    @property
    def run(self) -> RunInfo:
        facts = {k: v for k, v in (("cwd", self.cwd), ("agent_type", self.agent_type)) if v}
        if self.agent_id is None:
            return RunInfo(self.session_id, metadata=facts)
        id = f"{self.session_id}.{self.agent_id}"
        return RunInfo(id, metadata=facts, parents=(self.session_id,))

    @property
    def description(self) -> str | None:
        """A command's description. It does nothing, and a model rewords it when it retries."""
        said = self.tool_input.get("description") if self.tool_name == "Bash" else None
        return said if isinstance(said, str) else None

    @property
    def arguments(self) -> Arguments:
        if self.description is None:
            return self.tool_input
        return {name: value for name, value in self.tool_input.items() if name != "description"}

    @property
    def tool(self) -> ToolSpec:
        """Hooks get no schema. This one makes a reviewer's edit keep each argument's type."""
        properties = {
            name: {} if value is None else {"type": _TYPES.get(type(value), "object")}
            for name, value in self.arguments.items()
        }
        schema = {"type": "object", "properties": properties}
        # The host calls an MCP server's tool mcp__SERVER__TOOL.
        prefix, *rest = self.tool_name.split("__", 2)
        server = rest[0] if prefix == "mcp" and rest[1:] else None
        return ToolSpec(name=self.tool_name, schema=schema, runner=Runner.HOST, server=server)


def decision(verdict: Literal["allow", "deny"], reason: str, **more: Any) -> Reply:
    fields = {"permissionDecision": verdict, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **fields, **more}}
