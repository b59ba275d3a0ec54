"""Who in this process wants to hear that an action changed."""

import threading
from collections.abc import Callable, Iterable

Listener = Callable[[str | None], None]
"""Gets an action's id, or None when anything may have changed. It must not block or raise."""


class Watchers:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: dict[str | None, tuple[Listener, ...]] = {}

    def __bool__(self) -> bool:
        return bool(self._listeners)

    def add(self, action_id: str | None, listener: Listener) -> None:
        """Listen to one action, or with None to all."""
        with self._lock:
            self._listeners[action_id] = (*self._listeners.get(action_id, ()), listener)

    def remove(self, action_id: str | None, listener: Listener) -> None:
        with self._lock:
            rest = tuple(other for other in self._listeners.get(action_id, ()) if other != listener)
            if rest:
                self._listeners[action_id] = rest
            else:
                self._listeners.pop(action_id, None)

    def wake(self, action_ids: Iterable[str | None]) -> None:
        for action_id in action_ids:
            if action_id is None:
                with self._lock:
                    listeners = tuple({one for some in self._listeners.values() for one in some})
            else:
                listeners = self._listeners.get(action_id, ()) + self._listeners.get(None, ())
            for listener in listeners:
                listener(action_id)
