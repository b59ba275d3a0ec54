"""The same hooks, as callbacks of the Claude Agent SDK."""

from typing import TYPE_CHECKING, Any, cast

from sayso.adapters.claude.relay import Relay, Server
from sayso.adapters.claude.terms import BEFORE, EVENTS, GRACE, HOST_MARGIN, WAIT, failure
from sayso.core.durations import Duration, seconds
from sayso.core.errors import MissingExtra
from sayso.core.text import one_line

if TYPE_CHECKING:
    from claude_agent_sdk.types import HookEvent, HookMatcher


def hooks(
    *, url: str | None = None, token: str | None = None, wait: Duration = WAIT
) -> "dict[HookEvent, list[HookMatcher]]":
    """For `ClaudeAgentOptions(hooks=...)`. `url` is a sayso server's, and `token` an agent's.

    A call waits for its decision for `wait`. Then the model is told to ask again.
    """
    # `sayso hook` loads this package too, and needs none of these.
    import asyncio
    import logging
    from concurrent.futures import ThreadPoolExecutor

    try:
        from claude_agent_sdk import HookMatcher
    except ImportError:
        raise MissingExtra.named("claude", "The Claude Agent SDK adapter") from None
    patience = 0.0 if wait == 0 else seconds(wait)
    server = Server(url, token)
    # Each waiting call holds a thread, and the loop's own pool has only a few.
    threads = ThreadPoolExecutor(1024, "sayso-hook")

    async def callback(given: Any, tool_use_id: str | None, context: Any) -> Any:
        relay = Relay(server, patience)
        try:
            async with asyncio.timeout(patience + GRACE):
                reply = await asyncio.wrap_future(threads.submit(relay.answer, given))
        except Exception as error:
            name = given.get("hook_event_name")
            cause = one_line(str(error), 500) or "The sayso server took too long."
            logging.getLogger("sayso").warning("The %s hook failed. %s", name, cause)
            return failure(name, cause)
        finally:
            relay.abandon()
        return {"continue_" if key == "continue" else key: value for key, value in reply.items()}

    timeout = patience + HOST_MARGIN
    # Without `on_failure`, a hook that fails or is late counts as having no objection.
    before = HookMatcher(hooks=[callback], timeout=timeout, on_failure="block")
    after = HookMatcher(hooks=[callback], timeout=timeout)
    return {cast("HookEvent", name): [before if name == BEFORE else after] for name in EVENTS}
