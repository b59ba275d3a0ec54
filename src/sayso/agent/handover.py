"""Take back what the store was told for a caller that never got its answer.

The commit that ends a call also says that its outcome was delivered, which saves a commit. If the
caller is cancelled or interrupted instead, that is undone, so that a retry joins the call and does
not repeat it. A claim is given up too, so that nothing stays `running`.
"""

import logging
import os
import threading
import time
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from msgspec.structs import replace

from sayso.core.action import Action
from sayso.core.errors import SaysoError, StoreUnavailable
from sayso.core.status import Status
from sayso.requests.execution import Claimed, Collect, Finish
from sayso.requests.protocol import Reply, Request, Service

log = logging.getLogger("sayso")
_RETRY_PAUSE = 1.0
current: ContextVar["Handover"] = ContextVar("sayso_handover")
"""That of the flow which is running."""
_unsettled: set["Handover"] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unsettled.clear)


class Abandoned(BaseException):
    """Raised in a flow whose caller has gone, so that it starts nothing more."""


class Handover:
    """Of one flow. An interrupt can land anywhere, so each step is noted before it is taken."""

    answer: BaseException | None = None
    """An exception that is itself the outcome, and so delivers it."""
    tool_is_running = False
    _abandoned = _retrying = False
    _service: Service
    _unanswered: Request[Any] | None = None
    _ending: Finish | None = None
    """How the claim that the flow holds would end, if the flow stopped now."""
    _delivered: tuple[str, ...] = ()

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def ask(self, service: Service, request: Request[Reply]) -> Reply:
        """Send a request that may claim an action or deliver its outcome."""
        if _unsettled and not self._abandoned:
            # This may be the retry of a call that is still being taken back.
            for earlier in _unsettled.copy():
                if earlier._service.url == service.url:
                    earlier._take_back()
        with self._lock:
            self._service, self._unanswered = service, request
            if self._abandoned:
                self._unanswered = None
                raise Abandoned
            return self._send(request)

    def _send(self, request: Request[Reply]) -> Reply:
        try:
            reply = self._service.ask(request)
        except SaysoError:
            # The caller is told that it failed, so it must not take effect later.
            self._unanswered = None
            raise
        action = reply.action if isinstance(reply, Claimed) else reply
        if isinstance(action, Action):
            if action.status is not Status.RUNNING:
                self._note_delivery(action)
            elif action.executor == getattr(request, "executor", ""):
                self.hold(self._service, action)
        self._unanswered = None
        return reply

    def _note_delivery(self, action: Action) -> None:
        # A refused call did nothing, so its retry is judged afresh.
        if action.delivered and action.status not in (Status.INVALID, Status.BLOCKED):
            self._delivered += (action.id,)

    def hold(self, service: Service, action: Action) -> None:
        """The flow has claimed this action."""
        assert action.executor
        self._service = service
        cause = "its caller was cancelled"
        self._ending = Finish(action.id, action.executor, "unstarted", None, cause, deliver=False)

    def start_tool(self) -> None:
        # This takes no lock, since it may run on an event loop. `abandon` writes and reads the
        # same two flags in the other order, so one of the two always sees the other.
        self.tool_is_running = True
        if self._abandoned:
            self.tool_is_running = False
            raise Abandoned
        self._ending = self._ending and replace(self._ending, ending="unknown")

    def finish(self, request: Finish) -> Action:
        with self._lock:
            self._ending, self.tool_is_running = request, False
            action = self._service.ask(
                replace(request, deliver=False) if self._abandoned else request
            )
            self._note_delivery(action)
            self._ending = None
            return action

    def abandon(self) -> bool:
        """The caller will get no answer. Returns whether there is anything to take back."""
        self._abandoned = True
        if self._unanswered or self._ending or self._delivered:
            _unsettled.add(self)
        return self in _unsettled

    def take_back(self, *, at_once: bool = True) -> None:
        """If the store is away, go on trying for as long as the process lives."""
        if at_once:
            with suppress(StoreUnavailable):
                return self._take_back()
        if not self._retrying:
            self._retrying = True
            threading.Thread(target=self._keep_trying, name="sayso-handover", daemon=True).start()
        return None

    def _keep_trying(self) -> None:
        while self in _unsettled:
            time.sleep(_RETRY_PAUSE)
            with suppress(StoreUnavailable):
                self._take_back()
        self._retrying = False

    def _take_back(self) -> None:
        with self._lock:
            try:
                if self._unanswered:
                    # It may have arrived or be on its way. Sent again, it has one known effect.
                    self._send(self._unanswered)
                if self._ending and not self.tool_is_running:
                    self._note_delivery(self._service.ask(replace(self._ending, deliver=False)))
                    self._ending = None
            except StoreUnavailable:
                raise
            except Exception as error:
                log.warning("Could not end a call whose caller has gone: %s", error)
                self._unanswered = self._ending = None
            while self._delivered:
                try:
                    self._service.ask(Collect(self._delivered[0], heard=False))
                except StoreUnavailable:
                    raise
                except SaysoError as error:
                    log.warning("Could not keep an outcome for its caller's retry: %s", error)
                self._delivered = self._delivered[1:]
            _unsettled.discard(self)
