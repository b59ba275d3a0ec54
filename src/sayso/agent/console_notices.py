"""Make sure that a waiting call is seen, in a process that has no server beside it."""

import atexit
import contextlib
import logging
import os
import shlex
import sys
from collections.abc import Callable

from sayso.core.action import Action
from sayso.core.errors import SaysoError
from sayso.core.sentence import headline
from sayso.core.status import FINAL, NEEDS_PERSON, Status
from sayso.requests.actions import GetAction
from sayso.requests.protocol import Service

log = logging.getLogger("sayso")
_REMEMBERED = 20_000
_NAMED_AT_EXIT = 20
_NEEDS = {Status.HANDED_OFF: " (for a person to do)", Status.UNKNOWN: " (did it happen?)"}


def command(*words: str) -> str:
    """A command line that works from any directory, with or without the environment activated."""
    script = os.path.join(os.path.dirname(sys.executable), "sayso")
    program = [script] if os.path.exists(script) else [sys.executable, "-m", "sayso"]
    return shlex.join([*program, *words])


class ConsoleNotices:
    def __init__(self, gate: object, service: Callable[[], Service]) -> None:
        self._gate, self._service = gate, service
        self._announced: dict[str, int] = {}
        self._left_waiting: dict[str, None] = {}
        self._command: str | None = None

    def announce(self, action: Action) -> None:
        """If it waits for a person, start sending its notifications, or else say so here."""
        if action.status in FINAL:
            self._announced.pop(action.id, None)
            self._left_waiting.pop(action.id, None)
        elif action.status in NEEDS_PERSON and not action.awaits_requester:
            if action.notifies or action.escalates_at:
                self._service().start_background()
            mark = action.revision + action.attempts
            if not action.notifies and self._announced.get(action.id) != mark:
                if len(self._announced) > _REMEMBERED:
                    self._announced.clear()
                self._announced[action.id] = mark
                self._write(action)

    def _write(self, action: Action) -> None:
        self._command = self._command or command("review", "--url", self._service().url)
        summary = headline(action) + _NEEDS.get(action.status, "")
        line = f"[APPROVAL NEEDED] {summary}. Review it: {self._command} {action.id}"
        if log.hasHandlers():
            log.warning("%s", line)
        elif log.isEnabledFor(logging.WARNING):
            # Logging would do the same with no handler, and take three times as long.
            with contextlib.suppress(OSError, ValueError, AttributeError):
                sys.stderr.write(f"{line}\n")

    def list_at_exit(self, action: Action) -> None:
        """Nobody waits for this call, so warn if the process ends while it is still open."""
        if not self._left_waiting:
            atexit.unregister(self._name_open_calls)
            atexit.register(self._name_open_calls)
        self._left_waiting[action.id] = None

    def _name_open_calls(self) -> None:
        service = self._service()
        try:
            actions = [service.ask(GetAction(id)) for id in list(self._left_waiting)[-200:]]
        except SaysoError:
            return
        if still_open := [action for action in actions if action.status not in FINAL]:
            lines = [f"  {a.id} {a.status}: {headline(a)}" for a in still_open]
            log.warning(
                "%d call(s) are still open. Once approved, this runs them: %s\n%s",
                len(still_open),
                command("work", _address(self._gate), "--url", service.url),
                "\n".join(lines[:_NAMED_AT_EXIT]),
            )


def _address(gate: object) -> str:
    """Where `sayso work` finds the gate: `module:name`, or for a script `/path/app.py:name`."""
    for name, module in list(sys.modules.items()):
        for variable, value in list(getattr(module, "__dict__", {}).items()):
            if value is gate:
                path = getattr(module, "__file__", None)
                return f"{os.path.abspath(path) if path and '.' not in name else name}:{variable}"
    return "MODULE:GATE"
