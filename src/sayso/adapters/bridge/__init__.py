"""What the adapters of agent frameworks share. Each adds only its framework's hooks and shapes."""

from sayso.adapters.bridge.answering import Answer, Bridge, Options
from sayso.adapters.bridge.calls import Call, tool_call
from sayso.adapters.bridge.catalog import Entry

__all__ = ["Answer", "Bridge", "Call", "Entry", "Options", "tool_call"]
