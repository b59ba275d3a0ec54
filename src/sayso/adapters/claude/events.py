"""What the host sends to a hook, and what it reads back."""

import json as lenient
from contextlib import suppress
from typing import Annotated, Any, Literal

from msgspec import DecodeError, Meta, Struct, field, json

from sayso.adapters.claude.terms import OWN, TAIL
from sayso.core.action import Arguments, RunInfo
from sayso.core.errors import UsageError
from sayso.core.sightings import Sightings
from sayso.core.text import one_line
from sayso.core.tools import Runner, ToolSpec

Reply = dict[str, Any]
Id = Annotated[str, Meta(min_length=1, max_length=200)]
Offset = Annotated[int, Meta(ge=0)]
_ABSENT: Arguments = {}
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array"}


class Tail(Struct, frozen=True):
    """Whole lines of a transcript. They start later than was `asked` if there were too many."""

    asked: Offset
    start: Offset
    end: Offset
    text: Annotated[str, Meta(max_length=TAIL)]


class Relayed(Struct, frozen=True):
    """What `sayso hook` and the SDK's callbacks add. Claude Code's `http` hook cannot."""

    id: Id
    """The same each time that the event is sent."""
    project: str | None = None
    home: str | None = None
    transcript: Tail | None = None
    sightings: Sightings = {}


class BatchedCall(Struct, frozen=True):
    tool_use_id: Id
    tool_input: Arguments = {}
    tool_response: Any = None


class HostEvent(Struct, frozen=True):
    hook_event_name: Literal[
        "PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure", "PostToolBatch"
    ]
    session_id: Id
    tool_name: Id = ""
    tool_use_id: Id = ""
    tool_input: Arguments = field(default_factory=lambda: _ABSENT)
    tool_calls: tuple[BatchedCall, ...] = ()
    cwd: str | None = None
    agent_id: Id | None = None
    agent_type: str | None = None
    tool_response: Any = None
    error: str | None = None
    relayed: Relayed | None = field(name=OWN, default=None)

    def __post_init__(self) -> None:
        if self.hook_event_name == "PostToolBatch":
            return
        if not self.tool_name or self.tool_input is _ABSENT:
            raise ValueError("it lacks `tool_name` or `tool_input`")
        if not (self.tool_use_id or self.hook_event_name == "PermissionRequest"):
            raise ValueError("it lacks `tool_use_id`")

    @property
    def run(self) -> RunInfo:
        known = {"cwd": self.cwd, "agent_type": self.agent_type}
        if self.relayed:
            known |= {"project": self.relayed.project, "home": self.relayed.home}
        facts = {name: value for name, value in known.items() if value}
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


def read(body: bytes) -> HostEvent:
    try:
        return json.decode(body, type=HostEvent)
    except (DecodeError, UnicodeError, RecursionError) as error:
        cause = one_line(str(error))
    # A result may end in half a character, which JavaScript allows. Only a report may be mended.
    with suppress(DecodeError, ValueError, RecursionError):
        mended = lenient.dumps(lenient.loads(body), ensure_ascii=False).encode(errors="replace")
        if (event := json.decode(mended, type=HostEvent)).hook_event_name.startswith("PostTool"):
            return event
    raise UsageError(f"The hook's input is not a tool event: {cause}")
