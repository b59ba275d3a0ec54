"""One command at the desk: who asks, when, under which rules, and the moves that it makes."""

from functools import lru_cache
from typing import Any

from msgspec import json
from msgspec.structs import replace

from sayso.core.action import Action, Arguments
from sayso.core.errors import StoreError
from sayso.core.ids import new_token, no_such_action
from sayso.core.principal import Principal
from sayso.core.status import FINAL, UNDECIDED, Code
from sayso.core.tools import ToolSpec
from sayso.core.transitions import Move, next_status
from sayso.desk import consequences, permissions, state, timers
from sayso.desk.state import Controls, RunState
from sayso.policy.model import PolicyVersion
from sayso.policy.rulebook import Rulebook
from sayso.store.unit import Unit

_NO_CONTROLS, _QUIET_RUN = Controls(), RunState()
_rulebooks: dict[tuple[str, int | None, int | None], Rulebook] = {}


@lru_cache(maxsize=16)
def _controls(doc: str) -> Controls:
    return json.decode(doc, type=Controls)


class Work:
    __slots__ = ("_rules", "caller", "now", "posted", "unit")

    def __init__(self, unit: Unit, caller: Principal, now: float) -> None:
        self.unit = unit
        self.caller = caller
        self.now = now
        self.posted = False
        """A notice went into the outbox, so this process should deliver."""
        self._rules: dict[str | None, Rulebook] = {}

    @property
    def controls(self) -> Controls:
        doc = self.unit.doc(state.CONTROLS)
        return _controls(doc) if doc else _NO_CONTROLS

    def set_controls(self, **changes: Any) -> Controls:
        controls = replace(self.controls, salt=self.controls.salt or new_token(), **changes)
        self.unit.put(state.CONTROLS, controls)
        self._rules.clear()
        return controls

    def policy(self, number: int | None) -> PolicyVersion | None:
        return self.unit.get(state.policy_key(number), PolicyVersion) if number else None

    def rules(self, agent: str | None) -> Rulebook:
        """The rules in force for an agent, or with None the operator's alone."""
        return self._rules.get(agent) or self._rules.setdefault(agent, self._look_up_rules(agent))

    def _look_up_rules(self, agent: str | None) -> Rulebook:
        controls = self.controls
        own = controls.agent_policies.get(agent) if agent else None
        # The salt tells stores apart, and a numbered version never changes.
        key = (controls.salt, own, controls.operator_policy)
        if key not in _rulebooks:
            versions = [self.policy(number) for number in key[1:]]
            if any(number and not found for number, found in zip(key[1:], versions, strict=True)):
                raise StoreError("The policy in force is missing from the store. Apply it again.")
            _rulebooks[key] = Rulebook(*(found.policy if found else None for found in versions))
        return _rulebooks[key]

    def run_state(self, key: str) -> RunState:
        return self.unit.get(state.run_state_key(key), RunState, rare=True) or _QUIET_RUN

    def set_run_state(self, key: str, **changes: Any) -> None:
        self.unit.put(state.run_state_key(key), replace(self.run_state(key), **changes))

    def spec(self, key: str) -> ToolSpec:
        text = self.unit.store.text(f"spec/{key}")
        if text is None:
            raise StoreError("A tool's description is missing from the store. Restore a backup.")
        return _spec(text)

    def secrets(self, action: Action) -> Arguments:
        stored = action.secret_digest and self.unit.doc(state.secret_key(action.id))
        return json.decode(stored)[1] if stored else {}

    def find(self, id: str) -> Action | None:
        """An action as of now: whatever timers were due have fired."""
        action = self.unit.action(id)
        if action is not None and (due := action.due_at) is not None and due <= self.now:
            return timers.fire(self, action)
        return action

    def load(self, id: str) -> Action:
        """An action that the caller may see."""
        action = self.find(id)
        if action is None or not permissions.may_see(self, action):
            raise no_such_action(id)
        return action

    def move(
        self,
        action: Action,
        move: Move,
        code: Code | None = None,
        *,
        actor: str | None = None,
        details: dict[str, Any] | None = None,
        **changes: Any,
    ) -> Action:
        """Change an action's status, with its audit event and all that follows from it."""
        status = next_status(action, move)
        if status not in UNDECIDED:
            changes["escalates_at"] = None
        if status in FINAL:
            changes["deadline"], changes["finished_at"] = None, self.now
        moved = replace(action, status=status, code=code or action.code, **changes)
        return self.record(action, moved, move, actor, details or {})

    def record(
        self,
        before: Action | None,
        action: Action,
        move: Move,
        actor: str | None,
        details: dict[str, Any],
    ) -> Action:
        details["code"] = action.code
        if action.result is not None:
            details["result_digest"] = action.result_digest
        action = self.note(action, move, details, actor)
        consequences.follow(self, before, action, move)
        return action

    def note(
        self, action: Action, type: str, details: dict[str, Any], actor: str | None = None
    ) -> Action:
        """Save an action with one more event in its chain."""
        count, head = self.unit.log(action, type, self.now, actor or self.caller.name, details)
        return self.unit.save(replace(action, event_count=count, event_head=head))

    def audit(self, type: str, **details: Any) -> None:
        """Log a change to the deployment. It wakes every waiter, since rules may have changed."""
        self.unit.log(None, type, self.now, self.caller.name, details)

    def mark(self, action: Action, **changes: Any) -> Action:
        """Bookkeeping that no auditor needs: a lease, a delivery."""
        return self.unit.save(replace(action, **changes))

    def deliver(self, action: Action) -> Action:
        """The model is about to hear how it ended, so the same call will count as new."""
        return self.mark(action, delivered=True) if action.undelivered else action


@lru_cache(maxsize=256)
def _spec(text: str) -> ToolSpec:
    return json.decode(text, type=ToolSpec)
