"""A client's request, through which a server's questions reach that client.

Before 2026-07-28 a question is a request to the client. Since then it is the result of the
client's request, which the client repeats with the answer.
"""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import ConnectionClosedError, MCPError, NoBackChannelError
from mcp.shared.message import ServerMessageMetadata
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from sayso.adapters.mcp import abilities
from sayso.core.ids import new_token

T = TypeVar("T")
Context = ServerRequestContext[Any]
ANSWER_SECONDS = 600


class Gone(Exception):
    """The client can no longer be asked through this request."""


class Changes:
    def __init__(self) -> None:
        self._event = asyncio.Event()

    def announce(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            await self._event.wait()


class Caller:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        self.abilities = abilities.declared(context.session.client_capabilities)
        self.has_ended = False
        self.is_gone = False
        self.can_be_asked = True
        self.is_away = False
        """It has been given questions as a result, and has yet to come back."""
        self.changes = Changes()
        self.questions: dict[str, tuple[types.InputRequest, asyncio.Future[Any]]] = {}

    @property
    def client(self) -> object:
        """Equal for two requests that are known to come from one client.

        The SDK gives a connection no id, but keeps one object for what its client first said.
        """
        if self.is_modern:
            return "stdio" if self.context.request is None else self
        return id(self.context.session.client_params)

    @property
    def _request_id(self) -> types.RequestId | None:
        """Once the request has been answered, a message goes by the connection's own stream."""
        return None if self.has_ended else self.context.request_id

    def end(self) -> None:
        self.has_ended = True
        self.is_gone |= self.is_modern
        for _, answer in self.questions.values() if self.is_modern else ():
            if not answer.done():
                answer.set_exception(Gone())

    async def ask(self, question: types.InputRequest) -> Any:
        if (needed := abilities.needed_for(question)) not in self.abilities:
            raise MCPError(types.METHOD_NOT_FOUND, f"The client does not support {needed}.")
        key, answer = new_token(), asyncio.get_running_loop().create_future()
        self.questions[key] = question, answer
        self.changes.announce()
        try:
            return await (answer if self.is_modern else self._request(question))
        finally:
            self.questions.pop(key, None)
            self.changes.announce()

    async def _request(self, question: types.InputRequest) -> Any:
        if isinstance(question.params, types.ElicitRequestURLParams):
            # The older revision needs the id that the newer one has dropped.
            question.params.elicitation_id = question.params.elicitation_id or new_token()
        route = ServerMessageMetadata(related_request_id=self._request_id)
        try:
            kind = abilities.answer_type(question)
            return await self.context.session.send_request(question, kind, metadata=route)
        except (ConnectionClosedError, NoBackChannelError):
            self.is_gone = True
            raise Gone from None

    async def tell(self, notification: types.ServerNotification) -> None:
        if not (self.is_gone or self.is_away):
            await self.context.session.send_notification(notification, self._request_id)

    async def report(self, progress: float, total: float | None, message: str | None) -> None:
        if not (self.has_ended or self.is_away):
            await self.context.session.report_progress(progress, total, message)

    async def unless_asked(self, waiting: Coroutine[Any, Any, T]) -> T | None:
        """A question ends the wait. None is returned once the client has dealt with it."""
        if not self.abilities:
            return await waiting
        task = asyncio.create_task(waiting)
        try:
            await self.until_asked(task)
            if task.done():
                return task.result()
        finally:
            task.cancel()
        await self.changes.until(lambda: not (self.questions or self.is_away))
        return None

    async def until_asked(self, task: asyncio.Task[Any]) -> None:
        task.add_done_callback(lambda _: self.changes.announce())
        await self.changes.until(lambda: task.done() or self.questions)

    def come_back(self, context: Context, answers: types.InputResponses) -> None:
        self.context, self.is_away = context, False
        for key in answers.keys() & self.questions.keys():
            with contextlib.suppress(asyncio.InvalidStateError):  # The server has withdrawn it.
                self.questions.pop(key)[1].set_result(answers[key])
        self.changes.announce()


class Callers:
    """Keeps the work on a request going while its client is away with questions."""

    def __init__(self) -> None:
        self._away: dict[str, tuple[Caller, asyncio.Task[Any], asyncio.TimerHandle]] = {}

    async def serve(
        self,
        context: Context,
        params: types.RequestParams,
        work: Callable[[Caller], Coroutine[Any, Any, T]],
    ) -> T | types.InputRequiredResult:
        if not isinstance(params, types.InputResponseRequestParams):
            caller = Caller(context)
            caller.can_be_asked = not caller.is_modern  # Its result has no room for a question.
            return await _to_its_end(caller, work)
        if known := self._away.pop(params.request_state or "", None):
            caller, task, timer = known
            timer.cancel()
            caller.come_back(context, params.input_responses or {})
        else:
            caller = Caller(context)
            if not (caller.is_modern and caller.abilities):
                return await _to_its_end(caller, work)
            task = asyncio.create_task(_to_its_end(caller, work))
        try:
            await caller.until_asked(task)
        except asyncio.CancelledError:
            task.cancel()
            raise
        if task.done():
            result: T = task.result()
            return result
        state, caller.is_away = new_token(), True
        timer = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self._give_up, state)
        self._away[state] = caller, task, timer
        asked = {key: question for key, (question, _) in caller.questions.items()}
        return types.InputRequiredResult(input_requests=asked, request_state=state)

    def _give_up(self, state: str) -> None:
        _, task, timer = self._away.pop(state)
        timer.cancel()
        task.cancel()

    def close(self) -> None:
        for state in list(self._away):
            self._give_up(state)


async def _to_its_end(caller: Caller, work: Callable[[Caller], Coroutine[Any, Any, T]]) -> T:
    try:
        return await work(caller)
    finally:
        caller.end()
