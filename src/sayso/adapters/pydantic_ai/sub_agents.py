"""A sub-agent that a gated tool runs is gated too, whether or not it has its own `Approvals`.

Pydantic AI passes nothing down to a sub-agent. So the method through which every run gets its
capabilities is wrapped. Outside a gated tool it passes.
"""

from typing import Any

from pydantic_ai import Agent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.capabilities._ordering import has_capability_type

from sayso.adapters.bridge.calls import in_a_tool, inherited
from sayso.adapters.pydantic_ai.capability import Approvals


def gate_sub_agents() -> None:
    own = Agent._bind_run_capabilities

    def bind(agent: Agent[Any, Any], added: list[AbstractCapability[Any]]) -> Any:
        present = [agent._effective_root_capability(), *added]
        if in_a_tool() and not has_capability_type(present, Approvals):
            added = [*added, inherited(Approvals)]
        return own(agent, added)

    Agent._bind_run_capabilities = bind  # type: ignore[method-assign, assignment]
