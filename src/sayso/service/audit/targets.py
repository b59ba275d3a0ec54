"""Find the runs of one subject, one run id or one tenant.

It reads the rows themselves and no index, so nothing is missed because an index was behind.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import json

from sayso.core.action import Action, RunInfo
from sayso.core.errors import UsageError
from sayso.core.ids import checked_name, run_key
from sayso.requests.audit import Erase
from sayso.service.actions import checkpoints
from sayso.store import lists
from sayso.store.base import Store
from sayso.store.large_arguments import DOC
from sayso.store.rows import decoded

Runs = dict[str, str]
"""The agent of each run, by the run's key."""
_ROWS_PER_READ = 5000
_HOLDS = "doc LIKE ? ESCAPE '!'"
_SUB_RUN = '%"parents":[%'


class Target:
    """Whom or what to erase."""

    def __init__(self, request: Erase) -> None:
        if request.subject is not None and request.run_id is not None:
            raise UsageError("Erase a subject or a run, and not both at once.")
        if request.subject is not None:
            self.kind, name = "subject", request.subject
        elif request.run_id is not None:
            self.kind, name = "run", request.run_id
        elif request.tenant is not None:
            self.kind, name = "tenant", request.tenant
        else:
            raise UsageError("Name a subject, a run or a tenant to erase.")
        if request.no_tenant and request.tenant is not None:
            raise UsageError("Name a tenant or ask for the runs of none, and not both at once.")
        if request.agent is not None and self.kind != "run":
            raise UsageError("An agent is named only to tell two runs with one id apart.")
        self.name = checked_name(f"{self.kind} to erase", name)
        self._request = request
        self._word = re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])")
        self.stored = json.encode(name).decode()[1:-1]
        self.pattern = "%" + re.sub("([!%_])", r"!\1", self.stored) + "%"
        """For `LIKE`, which proposes the rows whose JSON may hold the name."""

    def named_in(self, *texts: str | None) -> bool:
        """As a whole word: user-7 is in chat-user-7, and not in user-70."""
        return any(text and self._word.search(text) for text in texts)

    def reaches(self, agent: str | None, tenant: str | None) -> bool:
        asked = self._request
        is_within = tenant is None if asked.no_tenant else asked.tenant in (None, tenant)
        return is_within and asked.agent in (None, agent)

    def spares(self, tenant: str | None) -> bool:
        """Whether it is another tenant, to whom the name means someone else."""
        return tenant is not None and not self.reaches(self._request.agent, tenant)

    def owns(self, run: RunInfo) -> bool:
        if self.kind == "run":
            return self.name in run.lineage
        return self.name == (run.on_behalf_of if self.kind == "subject" else run.tenant)


class _Run(NamedTuple):
    agent: str
    id: str
    tenant: str | None
    parents: tuple[str, ...]


class Found(NamedTuple):
    runs: Runs
    mentions: list[str]
    """The ids of other runs' actions that hold the name."""


def find(store: Store, target: Target) -> Found:
    own, purged = dict[str, _Run](), dict[str, _Run]()
    sub_runs, mentions = set[_Run](), dict[str, str]()

    def take(agent: str, info: RunInfo) -> _Run:
        run = _Run(agent, info.id, info.tenant, info.parents)
        if target.reaches(agent, info.tenant) and target.owns(info):
            own[info.key(agent)] = run
        elif info.parents:
            sub_runs.add(run)
        return run

    for action, doc in _candidates(store, target):
        if action.erased_run:
            continue
        run = take(action.agent, action.run)
        if target.reaches(run.agent, run.tenant) and target.stored in doc:
            if action.purged and target.named_in(*action.run.lineage, action.call_id):
                purged[action.run_key] = run
            if action.run_key not in own and target.named_in(*_strings(action)):
                mentions[action.id] = action.run_key
    # A run may be suspended on its sub-runs' calls, and have made none of its own.
    for _, checkpoint in checkpoints.every(store):
        if checkpoint.run.parents or target.owns(checkpoint.run):
            for action in lists.by_id(store, checkpoint.waits[:1]).values():
                take(action.agent, checkpoint.run)
    _require_one(target, own)
    ids = {(run.id, run.tenant) for run in own.values()}
    runs = {key: run.agent for key, run in own.items()}
    for run in sub_runs:
        if any(_is_below(store, run, id, own) for id in run.parents if (id, run.tenant) in ids):
            runs[run_key(run.agent, run.id, run.tenant)] = run.agent
    # A purge has forgotten whom a run was for, and has kept the ids that may still say so.
    for key, run in purged.items() if target.kind == "subject" else ():
        if not lists.every(store, lists.Filter(run_key=key, keep=lambda one: not one.purged), 1):
            runs[key] = run.agent
    return Found(runs, [id for id, key in mentions.items() if key not in runs])


def _strings(action: Action) -> Iterator[str]:
    """What people and models wrote, without the names of fields or the digits of times."""
    run = action.run
    yield from (*run.lineage, action.summary)
    said = action.arguments, action.proposed, action.result, action.preview, run.metadata
    yield json.encode((*said, action.reasoning, action.reason, action.error, run.link)).decode()


def _candidates(store: Store, target: Target) -> Iterator[tuple[Action, str]]:
    whole = f"(SELECT id, {DOC} AS doc FROM sayso_actions) AS whole"
    sql = f"SELECT id, doc FROM {whole} WHERE id > ? AND ({_HOLDS} OR doc LIKE ?)"
    after = 0
    while rows := store.scan(
        f"{sql} ORDER BY id LIMIT {_ROWS_PER_READ}", (after, target.pattern, _SUB_RUN)
    ):
        yield from ((decoded(*row), row[1]) for row in rows)
        after = rows[-1][0]


def records_naming(store: Store, target: Target) -> list[str]:
    sql = f"SELECT key FROM sayso_state WHERE {_HOLDS}"
    return [key for (key,) in store.scan(sql, (target.pattern,))]


def _is_below(store: Store, run: _Run, parent: str, own: dict[str, _Run]) -> bool:
    """A parent is named by its id alone. It is another agent's only if this one has no such run."""
    key = run_key(run.agent, parent, run.tenant)
    return key in own or not lists.every(store, lists.Filter(run_key=key), 1)


def _require_one(target: Target, own: dict[str, _Run]) -> None:
    """An id that two tenants or agents use may stand for two people, and nothing undoes this."""
    tenants = {run.tenant for run in own.values()}
    if target.kind == "subject":
        tenants.discard(None)
    if len(tenants) > 1:
        listed = ", ".join(sorted(tenant or "(none)" for tenant in tenants)[:10])
        raise UsageError(
            f"Several tenants have that {target.kind} ({listed}), so add --tenant or "
            "--no-tenant. Nothing was erased."
        )
    agents = {run.agent for run in own.values() if run.id == target.name}
    if target.kind == "run" and len(agents) > 1:
        raise UsageError(
            f"Several agents have that run ({', '.join(sorted(agents)[:10])}), so add --agent. "
            "Nothing was erased."
        )
