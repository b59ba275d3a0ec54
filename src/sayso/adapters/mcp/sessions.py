"""Which run a call belongs to. MCP names no conversation, and its connections come and go."""

from sayso.adapters.mcp.agent import is_own
from sayso.agent.gate import Gate
from sayso.core.action import Action
from sayso.core.ids import key_of
from sayso.core.status import OPEN, Status
from sayso.requests.actions import ListActions

QUIET = 3600
_UNDELIVERED = 24 * 3600
_PREFIX = "session-"
_LOOKED_AT = 50


class Sessions:
    """A run lasts until nothing is open and the agent has been quiet for an hour.

    The store says which run that is, so a retry after a restart finds its action, and
    reconnecting does not reset the count of rejections.
    """

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._latest = ("", 0.0)

    def current(self) -> str:
        id, used_at = self._latest
        now = self._gate.service.now()
        if now - used_at >= QUIET:
            id = self._find(now)
        self._latest = (id, now)
        return id

    def _find(self, now: float) -> str:
        gate, service = self._gate, self._gate.service
        latest = service.ask(ListActions(limit=_LOOKED_AT)).actions
        recent = [a for a in latest if now - (a.finished_at or a.created_at) < _holds_run(a)]
        still_open = service.ask(ListActions(tuple(sorted(OPEN)), limit=_LOOKED_AT)).actions
        for action in (*still_open, *recent):
            if action.run_id.startswith(_PREFIX) and is_own(gate, action):
                return action.run_id
        # The id is not random, so that two proxies that start together agree.
        return _PREFIX + key_of(gate.version or gate.name, *(a.id for a in latest[:1]))[:8]


def _holds_run(action: Action) -> float:
    """How long an action keeps its run going. A model may ask again for a result that it lacks."""
    ran = action.status in (Status.SUCCEEDED, Status.FAILED)
    return _UNDELIVERED if ran and not action.delivered else QUIET
