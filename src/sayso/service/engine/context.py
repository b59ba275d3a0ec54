"""A command's transaction, which also knows who asks, when, and under which rules."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import json
from msgspec.structs import replace

from sayso.core.action import Action, Arguments, Marks
from sayso.core.errors import MissingKey, SaysoError, StoreError
from sayso.core.events import Event, details_digest
from sayso.core.ids import digest
from sayso.core.principal import Principal
from sayso.core.tools import ToolSpec
from sayso.policy.model import PolicyVersion
from sayso.policy.rulebook import Rulebook
from sayso.service.engine import records
from sayso.service.engine.state import Controls, RunState
from sayso.store.base import Store
from sayso.store.rows import DEPLOYMENT, encode
from sayso.store.transaction import Transaction

if TYPE_CHECKING:
    from sayso.service.engine.kept_secrets import Secrets, Withheld
    from sayso.service.engine.keyring import Keyring

_QUIET_RUN = RunState()
_SPECS_REMEMBERED = 1024
# Each of these is keyed by a digest of content, so it stays right when a backup is restored.
_specs: dict[str, ToolSpec] = {}
_versions: dict[tuple[str, int], PolicyVersion] = {}
_rulebooks: dict[tuple[str, tuple[int | None, ...]], Rulebook] = {}


@lru_cache(maxsize=16)
def _controls(doc: str) -> Controls:
    return json.decode(doc, type=Controls)


class PolicyFileLost(SaysoError):
    """The store was rewound to before this process registered its policy file."""


class CommandContext(Transaction):
    __slots__ = ("_controls", "caller", "lent", "now", "policy_file", "posted", "to_judge")

    def __init__(
        self,
        store: Store,
        caller: Principal,
        now: float,
        policy_file: PolicyVersion | None = None,
        guess: bool = False,
        lent: Arguments | None = None,
    ) -> None:
        Transaction.__init__(self, store, guess)
        self.caller = caller
        self.now = now
        self.policy_file = policy_file
        """The file that the calling agent's process was given."""
        self.lent = lent
        self.posted = False
        """A notice went into the outbox, so this process should deliver."""
        self.to_judge: tuple[str, ...] = ()
        """The ids of actions that need an opinion, so this process should ask the judge."""
        self._controls: Controls | None = None

    @property
    def controls(self) -> Controls:
        if self._controls is None:
            self._controls = _controls(self.doc(records.CONTROLS.key()) or "{}")
        return self._controls

    def set_controls(self, **changes: Any) -> None:
        self._controls = replace(self.controls, **changes)
        self.put(records.CONTROLS.key(), self._controls)

    def policy(self, number: int | None) -> PolicyVersion | None:
        return _version(self.store, self.controls, number) if number else None

    def rules(self, agent: str | None) -> Rulebook:
        """The rules that an agent last started with, or with None the operator's alone.

        The newest file's channels stay known, because its processes may still be running.
        """
        started = self.controls.agent_policies.get(agent or "", 0)
        newest = self.controls.newest_files.get(agent or "", 0)
        return self.under(started, (newest, started) if newest > started else ())

    def rulebooks(self) -> dict[str | None, Rulebook]:
        """The operator's rules, and then those of each agent that has a policy of its own."""
        return {agent: self.rules(agent) for agent in (None, *self.controls.agent_policies)}

    def own_version(self) -> int | None:
        """The calling process's own policy: its file, unless an admin has replaced that."""
        file, controls, name = self.policy_file, self.controls, self.caller.name
        assigned = controls.assigned_policies.get(name)
        if file is None:
            # A newer file has ended an admin's version. An agent with a token can have no file.
            is_over = self.caller.direct and controls.newest_files.get(name, 0) > (assigned or 0)
            return None if is_over else assigned
        stored = (
            _version(self.store, controls, file.number)
            if file.number <= controls.latest_policy
            else None
        )
        if stored is None or (stored.agent, stored.text) != (file.agent, file.text):
            raise PolicyFileLost
        return max(file.number, assigned or 0)

    def own_rules(self) -> Rulebook:
        """The rules that judge what the calling process proposes and runs."""
        return self.under(self.own_version())

    def rules_for(self, action: Action) -> Rulebook:
        """The rules that say who decides an action, and by when."""
        return self.under(self._deciding_version(action))

    def rules_to_run(self, action: Action) -> Rulebook:
        """The calling process's own rules, with the people of the newer of its and the action's."""
        own, deciding = self.own_version() or 0, self._deciding_version(action)
        return self.under(own, () if own == deciding else (min(own, deciding), max(own, deciding)))

    def _deciding_version(self, action: Action) -> int:
        """A newer file takes over an older one's actions, so that a deploy can change reviewers.

        It does not if it lacks their queue, because a queue that nothing defines is open to all.
        """
        controls, agent, own = self.controls, action.agent, action.agent_policy_version or 0
        if agent not in controls.agent_policies:
            return 0
        started, newest = controls.agent_policies[agent], controls.newest_files.get(agent, 0)
        assigned = controls.assigned_policies.get(agent, 0)
        for number in (newest, assigned, started):
            version = self.policy(number) if number > own else None
            is_newer = version and (
                version.applied_at >= action.created_at or (own and number == started)
            )
            if is_newer and (number == assigned or action.queue in self.under(number).queues):
                return max(number, assigned)
        return own

    def under(self, own: int | None, staff: tuple[int, ...] = ()) -> Rulebook:
        """The rules of one version of an agent's policy, under the operator's.

        `staff` names the versions to take queues, people and channels from, weakest first.
        """
        controls = self.controls
        key = (controls.policies_digest, (own or None, controls.operator_policy, *staff))
        if (rules := _rulebooks.get(key)) is None:
            layers = (found.policy if found else None for found in map(self.policy, key[1]))
            rules = _rulebooks[key] = Rulebook(*layers)
        return rules

    def inbox_url(self, rules: Rulebook) -> str | None:
        """Where links lead: as the policy says, or else to the server that started last."""
        address = rules.settings.inbox_url or self.get(records.SERVED_AT.key(), str)
        return address and address.rstrip("/")

    def run_state(self, key: str) -> RunState:
        return self.get(records.RUN.key(key), RunState, rare=True) or _QUIET_RUN

    def set_run_state(self, key: str, **changes: Any) -> None:
        self.put(records.RUN.key(key), replace(self.run_state(key), **changes))

    def spec(self, key: str) -> ToolSpec:
        if (spec := _specs.get(key)) is None:
            name = records.TOOL_SPEC.key(key)
            text = self.changes.texts.get(name) or self.store.text(name)
            if text is None:
                raise StoreError(
                    "A tool's description is missing from the store. Restore a backup."
                )
            if len(_specs) > _SPECS_REMEMBERED:
                _specs.clear()
            spec = _specs[key] = json.decode(text, type=ToolSpec)
        return spec

    def keyring(self) -> "Keyring":
        from sayso.service.engine import keyring

        return keyring.load(self)

    def optional_keyring(self) -> "Keyring | None":
        try:
            return self.keyring()
        except MissingKey:
            return None

    def _kept(self, action: Action) -> "Secrets | Withheld | None":
        if action.secret_digest is None:
            return None
        from sayso.service.engine import kept_secrets

        return kept_secrets.read(self, action, self.lent)

    def secrets(self, action: Action) -> Arguments:
        """Without those that are `withheld`, so check `secrets_intact` before a call runs."""
        return getattr(self._kept(action), "arguments", {})

    def secret_marks(self, action: Action) -> Marks:
        return getattr(self._kept(action), "marks", {})

    def withheld(self, action: Action) -> list[str]:
        """The names of the arguments whose credentials only the call's host has."""
        return getattr(self._kept(action), "names", [])

    def secrets_intact(self, action: Action) -> bool:
        if self.withheld(action):
            raise MissingKey(
                f"{action.id} holds a credential that was not kept, for want of the right "
                "SAYSO_KEY. Only the hook that proposed it can go on with it."
            )
        return action.secret_digest is None or self._kept(action) is not None

    def note(
        self, action: Action, type: str, details: dict[str, Any], actor: str | None = None
    ) -> Action:
        """Save an action with one more event in its chain."""
        count, previous, text = action.event_count + 1, action.event_head, encode(details)
        actor, sealed = actor or self.caller.name, details_digest(previous, text)
        event = Event(
            action.id, count, type, self.now, actor, previous, sealed, action.status, action.digest
        )
        head = self._log(int(action.id[4:], 16), event, text)
        return self.save(replace(action, event_count=count, event_head=head))

    def audit(self, type: str, **details: Any) -> None:
        """Log a change to the deployment. It wakes every waiter, since rules may have changed."""
        key, text = records.DEPLOYMENT_HEAD.key(), encode(details)
        count, previous = self.get(key, tuple[int, str]) or (0, "")
        sealed = details_digest(previous, text)
        event = Event(None, count + 1, type, self.now, self.caller.name, previous, sealed)
        self.put(key, (count + 1, self._log(DEPLOYMENT, event, text)))

    def _log(self, number: int, event: Event, details: bytes) -> str:
        """Add an event to the audit log. Returns its hash, which the next in its chain names."""
        body = encode(event)
        self.changes.events.append((number, event.number, body.decode(), details.decode()))
        return digest(body)

    def mark(self, action: Action, **changes: Any) -> Action:
        """Save a change that needs no audit event, such as a renewed lease."""
        return self.save(replace(action, **changes))

    def deliver(self, action: Action) -> Action:
        """The model is about to hear how it ended, so the same call will count as new."""
        return self.mark(action, delivered=True) if action.undelivered else action


def _version(store: Store, controls: Controls, number: int) -> PolicyVersion:
    key = (controls.policies_digest, number)
    if key not in _versions:
        # The cache is passed over, because its row may be from before a restore.
        doc = store.doc(records.POLICY.key(f"{number:09d}"))
        if doc is None:
            raise StoreError(f"Policy version {number} is missing from the store. Apply it again.")
        _versions[key] = json.decode(doc, type=PolicyVersion)
    return _versions[key]
