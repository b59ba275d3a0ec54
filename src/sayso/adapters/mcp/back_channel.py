"""Take what a server sends of its own accord to the right client: questions, logs and progress."""

import asyncio
import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, get_args

import httpx2
from mcp import types
from mcp.shared.exceptions import MCPError

from sayso.adapters.mcp.callers import ANSWER_SECONDS, Caller, Changes, Gone

LOG_LEVELS: tuple[types.LoggingLevel, ...] = get_args(types.LoggingLevel)
_ACTIONS_REMEMBERED = 256


@dataclass(eq=False)
class Exchange:
    """One request to the server."""

    source: str | Caller | None
    """The id of the action that it runs, or else the caller whose request it passes on."""
    has_begun: bool = False
    """The server has reported progress or asked a question, so it is at work."""
    response: httpx2.Response | None = None


# Over HTTP the SDK handles a response's messages in the context that sent the request.
current_exchange: ContextVar[Exchange | None] = ContextVar("sayso_mcp_exchange", default=None)
_caller: ContextVar[Caller | None] = ContextVar("sayso_mcp_caller", default=None)


@contextlib.contextmanager
def on_behalf_of(caller: Caller) -> Iterator[None]:
    """For requests that have no action yet: look-ups, prompts and resources."""
    token = _caller.set(caller)
    try:
        yield
    finally:
        _caller.reset(token)


class BackChannel:
    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self._connected: dict[object, Caller] = {}
        self._followers: dict[str, list[Caller]] = {}
        self._levels: dict[object, types.LoggingLevel] = {}
        self._changes = Changes()
        self._waits: set[asyncio.Timeout] = set()
        self._patience = ANSWER_SECONDS

    @contextlib.contextmanager
    def exchange(self, action_id: str | None = None) -> Iterator[Exchange]:
        exchange = Exchange(action_id or _caller.get())
        self.exchanges.append(exchange)
        token = current_exchange.set(exchange)
        self._changes.announce()
        try:
            yield exchange
        finally:
            current_exchange.reset(token)
            self.exchanges.remove(exchange)
            self._changes.announce()

    @contextlib.contextmanager
    def connection(self, caller: Caller) -> Iterator[None]:
        """A client that connected with `initialize` can be reached between its requests."""
        self._connected[caller.client] = caller
        self._changes.announce()
        try:
            yield
        finally:
            self._connected.pop(caller.client, None)
            self._levels.pop(caller.client, None)

    def follow(self, action_id: str, caller: Caller) -> None:
        """The latest caller is kept after its request ends, since an approved call runs later."""
        earlier = self._followers.pop(action_id, [])
        self._followers[action_id] = [*(one for one in earlier if not one.has_ended), caller]
        if len(self._followers) > _ACTIONS_REMEMBERED:
            idle = (id for id, all in self._followers.items() if all[-1].has_ended)
            self._followers.pop(next(idle, ""), None)
        self._changes.announce()

    def _callers(self, exchange: Exchange) -> list[Caller]:
        if isinstance(exchange.source, str):
            return self._followers.get(exchange.source, [])
        return [exchange.source] if exchange.source else []

    def _possible_causes(self) -> list[Exchange]:
        """Over stdio, an older server does not say which request a message belongs to."""
        if (own := current_exchange.get()) in self.exchanges and own.source:
            return [own]
        return [exchange for exchange in self.exchanges if exchange.source]

    def _whom_to_ask(self) -> Caller | None:
        causes = [self._callers(exchange)[::-1] for exchange in self._possible_causes()]
        causes = causes or [[caller] for caller in self._connected.values()]
        if len({callers[0].client if callers else None for callers in causes}) > 1:
            raise MCPError(types.INTERNAL_ERROR, "sayso cannot tell which client this is for.")
        callers = (one for callers in causes for one in callers)
        return next((one for one in callers if one.can_be_asked and not one.is_gone), None)

    async def answer(self, question: types.InputRequest) -> Any:
        """If no client can be asked now, the question waits for one to come for its result."""
        for exchange in self._possible_causes():
            exchange.has_begun = True
        try:
            async with asyncio.timeout(self._patience) as wait:
                self._waits.add(wait)
                try:
                    return await self._ask(question)
                finally:
                    self._waits.remove(wait)
        except MCPError as error:
            return error.error
        except TimeoutError:
            return types.ErrorData(code=types.INTERNAL_ERROR, message="No client answered.")

    async def _ask(self, question: types.InputRequest) -> Any:
        while True:
            await self._changes.until(self._whom_to_ask)
            caller = self._whom_to_ask()
            assert caller
            with contextlib.suppress(Gone):
                return await caller.ask(question)

    def close(self) -> None:
        """Answer every question with an error, so that the tools that asked can end."""
        self._patience = 0
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(0)

    async def report(
        self, exchange: Exchange, progress: float, total: float | None, message: str | None
    ) -> None:
        exchange.has_begun = True
        for caller in dict.fromkeys(self._callers(exchange)):
            await caller.report(progress, total, message)

    def set_level(self, caller: Caller, level: types.LoggingLevel) -> None:
        self._levels[caller.client] = level

    def _level(self, caller: Caller) -> types.LoggingLevel | None:
        """A newer client gets no logs until it asks, and an older one gets all."""
        if not caller.is_modern:
            return self._levels.get(caller.client, LOG_LEVELS[0])
        asked = dict(caller.context.meta or {}).get(types.LOG_LEVEL_META_KEY)
        return next((level for level in LOG_LEVELS if level == asked), None)

    def meta(self, exchange: Exchange) -> Any:
        """A newer server logs only for a request that asks it to."""
        levels = filter(None, map(self._level, self._callers(exchange)))
        level = min(levels, key=LOG_LEVELS.index, default=None)
        return {types.LOG_LEVEL_META_KEY: level} if level else None

    async def tell(
        self, message: types.LoggingMessageNotification | types.ElicitCompleteNotification
    ) -> None:
        causes = self._possible_causes()
        callers = {} if current_exchange.get() in causes else dict(self._connected)
        asking = (one for exchange in causes for one in self._callers(exchange))
        callers |= {one.client: one for one in asking if not (one.is_gone or one.is_away)}
        for caller in callers.values():
            if isinstance(message, types.LoggingMessageNotification):
                least = self._level(caller)
                wanted = least and message.params.level in LOG_LEVELS[LOG_LEVELS.index(least) :]
            else:
                wanted = not caller.is_modern and "elicitation.url" in caller.abilities
            if wanted:
                await caller.tell(message)
