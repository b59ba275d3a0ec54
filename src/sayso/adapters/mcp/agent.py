"""The agent that stands for an MCP server."""

from os import PathLike

from sayso.adapters.mcp.address import Address
from sayso.agent.gate import Gate
from sayso.agent.tool import Tool
from sayso.connect import connect, is_server
from sayso.core.action import Action
from sayso.core.principal import Principal, Role
from sayso.requests.actions import WhoAmI


class ServerGate(Gate):
    def tool_for(self, action: Action) -> Tool | None:
        return super().tool_for(action) if is_own(self, action) else None


def is_own(gate: Gate, action: Action) -> bool:
    """Proxies that share an agent use the version to tell which server an action is for."""
    return gate.version in (None, action.version)


def gate_for(
    address: Address,
    *,
    name: str | None,
    url: str,
    token: str | None = None,
    policy: PathLike[str] | None = None,
) -> Gate:
    version = None
    if name is None and is_server(url):
        # One token in the environment may reach two proxies, and what was approved for staging
        # must not run in production.
        name, version = holder_of(token, url).name, address.agent
    name = address.agent if name is None else name
    return ServerGate(name, version, url=url, token=token, policy=policy)


def holder_of(token: str | None, server_url: str) -> Principal:
    return connect(server_url, Principal("", Role.AGENT), token=token).ask(WhoAmI())
