"""`sayso mcp`: the gate in front of any MCP server."""

from importlib.util import find_spec

from sayso.core.errors import MissingExtra

if find_spec("mcp") is None:
    raise MissingExtra.named("mcp", "The MCP proxy")
