"""What the adapters of agent frameworks share. Each adds only its framework's hooks and shapes."""

from sayso.adapters.bridge.answers import Answer
from sayso.adapters.bridge.calls import FrameworkCall, tool_call
from sayso.adapters.bridge.framework_tools import FrameworkTool, Origin, origin_of
from sayso.adapters.bridge.gating import Bridge, Options

__all__ = [
    "Answer",
    "Bridge",
    "FrameworkCall",
    "FrameworkTool",
    "Options",
    "Origin",
    "origin_of",
    "tool_call",
]
