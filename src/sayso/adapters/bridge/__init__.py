"""What the adapters of agent frameworks share. Each adds only its framework's hooks and shapes."""

from sayso.adapters.bridge.answers import Answer, Bridge, Options
from sayso.adapters.bridge.calls import FrameworkCall, tool_call
from sayso.adapters.bridge.framework_tools import FrameworkTool, origin_of

__all__ = [
    "Answer",
    "Bridge",
    "FrameworkCall",
    "FrameworkTool",
    "Options",
    "origin_of",
    "tool_call",
]
