"""An MCP server with one tool, on standard input and output."""

from mcp.server.mcpserver import MCPServer

from benchmarks.shop import look_up

if __name__ == "__main__":
    server = MCPServer("shop", log_level="WARNING")
    server.tool()(look_up)
    server.run()
