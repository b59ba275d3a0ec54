"""The failures of a tool call which say that the server never started on it."""

from mcp import types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import MCPError

from sayso.adapters.mcp import sign_in
from sayso.adapters.mcp.back_channel import Exchange
from sayso.core.errors import ToolError
from sayso.core.results import as_text
from sayso.core.text import one_line

_STATUSES = {
    401: f"its credentials are missing or no longer valid. {sign_in.ADVICE}",
    403: "its credentials do not allow the call.",
    429: "it has had too many requests.",
}
_CODES = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND, types.URL_ELICITATION_REQUIRED)


class Refusal(ToolError):
    def __init__(self, cause: str, error: MCPError | None = None) -> None:
        super().__init__(f"the MCP server refused the call: {cause}")
        self.error = error
        """The server's own error, if a client could act on it."""


def refusal(error: MCPError | OAuthError, exchange: Exchange, tool: types.Tool) -> Refusal | None:
    """Once the server has shown that it is at work, no error says that nothing happened."""
    response = exchange.response
    if exchange.has_begun:
        return None
    if isinstance(error, OAuthError):
        was_taken = response is not None and response.status_code not in _STATUSES
        return None if was_taken else Refusal(sign_in.explained(error))
    if response is not None and (cause := _STATUSES.get(response.status_code)):
        if after := response.headers.get("retry-after"):
            cause += f" Retry-After: {one_line(after, 40)}."
        # For a reply that is no JSON-RPC error, the SDK makes up an internal one.
        said = "" if error.code == types.INTERNAL_ERROR else f" It said: {_words(error)}"
        return Refusal(f"HTTP {response.status_code}, {cause}{said}")
    # A result that fails its check gets this code too, after the tool has run. The TypeScript SDK
    # checks every result, and is known by repeating the code in its message.
    may_be_result = tool.output_schema is not None or str(error.code) in error.message
    if error.code == types.INVALID_PARAMS and may_be_result:
        return None
    return Refusal(_words(error), error) if error.code in _CODES else None


def _words(error: MCPError) -> str:
    return one_line(error.message if error.data is None else f"{error} {as_text(error.data)}", 2000)
