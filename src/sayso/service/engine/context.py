"""One command at the service: who asks, when, under which rules, and the moves that it makes."""

from functools import lru_cache
from typing import Any

from msgspec import json
from msgspec.structs import replace

from sayso.core.action import Action, Arguments
from sayso.core.errors import StoreError
from sayso.core.events import Event, details_digest
from sayso.core.ids import new_token
from sayso.core.principal import Principal
from sayso.core.tools import ToolSpec
from sayso.policy.model import PolicyVersion
from sayso.policy.rulebook import Rulebook
from sayso.service.engine import records
from sayso.service.engine.state import Controls, RunState
from sayso.store.transaction import Transaction

_NO_CONTROLS, _QUIET_RUN = Controls(), RunState()
_rulebooks: dict[tuple[str, int | None, int | None], Rulebook] = {}


@lru_cache(maxsize=16)
def _controls(doc: str) -> Controls:
    return json.decode(doc, type=Controls)


class CommandContext:
    __slots__ = ("_rules", "caller", "now", "posted", "transaction")

    def __init__(self, transaction: Transaction, caller: Principal, now: float) -> None:
        self.transaction = transaction
        self.caller = caller
        self.now = now
        self.posted = False
        """A notice went into the outbox, so this process should deliver."""
        self._rules: dict[str | None, Rulebook] = {}

    @property
    def controls(self) -> Controls:
        doc = self.transaction.doc(records.CONTROLS.key())
        return _controls(doc) if doc else _NO_CONTROLS

    def set_controls(self, **changes: Any) -> Controls:
        controls = replace(self.controls, salt=self.controls.salt or new_token(), **changes)
        self.transaction.put(records.CONTROLS.key(), controls)
        self._rules.clear()
        return controls

    def policy(self, number: int | None) -> PolicyVersion | None:
        return (
            self.transaction.get(records.POLICY.key(f"{number:09d}"), PolicyVersion)
            if number
            else None
        )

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
        return self.transaction.get(records.RUN.key(key), RunState, rare=True) or _QUIET_RUN

    def set_run_state(self, key: str, **changes: Any) -> None:
        self.transaction.put(records.RUN.key(key), replace(self.run_state(key), **changes))

    def spec(self, key: str) -> ToolSpec:
        text = self.transaction.store.text(records.TOOL_SPEC.key(key))
        if text is None:
            raise StoreError("A tool's description is missing from the store. Restore a backup.")
        return _spec(text)

    def secrets(self, action: Action) -> Arguments:
        stored = action.secret_digest and self.transaction.doc(records.SECRETS.key(action.id))
        return json.decode(stored)[1] if stored else {}

    def note(
        self, action: Action, type: str, details: dict[str, Any], actor: str | None = None
    ) -> Action:
        """Save an action with one more event in its chain."""
        count, previous, text = action.event_count + 1, action.event_head, json.encode(details)
        actor, sealed = actor or self.caller.name, details_digest(previous, text)
        event = Event(
            action.id, count, type, self.now, actor, previous, sealed, action.status, action.digest
        )
        head = self.transaction.log(event, text)
        return self.transaction.save(replace(action, event_count=count, event_head=head))

    def audit(self, type: str, **details: Any) -> None:
        """Log a change to the deployment. It wakes every waiter, since rules may have changed."""
        key, text = records.DEPLOYMENT_HEAD.key(), json.encode(details)
        count, previous = self.transaction.get(key, tuple[int, str]) or (0, "")
        sealed = details_digest(previous, text)
        event = Event(None, count + 1, type, self.now, self.caller.name, previous, sealed)
        self.transaction.put(key, (count + 1, self.transaction.log(event, text)))

    def mark(self, action: Action, **changes: Any) -> Action:
        """Bookkeeping that no auditor needs: a lease, a delivery."""
        return self.transaction.save(replace(action, **changes))

    def deliver(self, action: Action) -> Action:
        """The model is about to hear how it ended, so the same call will count as new."""
        return self.mark(action, delivered=True) if action.undelivered else action


@lru_cache(maxsize=256)
def _spec(text: str) -> ToolSpec:
    return json.decode(text, type=ToolSpec)
