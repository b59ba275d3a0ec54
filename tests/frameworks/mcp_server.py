"""A stdio MCP server whose one tool writes to the ledger given as its argument."""

import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("files")


@server.tool()
def delete(path: str) -> str:
    """Delete a file."""
    with open(sys.argv[1], "a") as ledger:
        ledger.write(f"delete {path}\n")
    return f"deleted {path}"


server.run()
