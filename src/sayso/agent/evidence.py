"""Collect the signals that only the agent's process has."""

from collections.abc import Sequence
from typing import Any

from sayso.agent.context import ToolContext
from sayso.agent.flows import Flow
from sayso.agent.tool import Tool
from sayso.core.action import Arguments
from sayso.desk.requests.calls import Evidence

NO_EVIDENCE = Evidence()


class Witnesses:
    """A gate's own signals."""

    def gather(
        self,
        tool: Tool,
        arguments: Arguments,
        tool_context: ToolContext,
        context: Sequence[Any] | None,
        confidence: Any,
        samples: Any,
    ) -> Flow[Evidence]:
        yield from ()
        return NO_EVIDENCE if confidence is None else Evidence(confidence=confidence)
