"""What a suspended run goes on from, without the secrets that its calls were given.

Its writer may not know of a secret whose call has ended, so such a run's state is encrypted too.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import json

from sayso.core.action import Action, RunInfo
from sayso.core.errors import StoreError
from sayso.core.ids import run_key
from sayso.core.secrets import Scrubber
from sayso.core.status import FINAL, Status
from sayso.service.actions import edits
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.store import lists

_ENCRYPTED = "sayso/encrypted"
_OPEN = tuple(status for status in Status if status not in FINAL)


def write(ctx: CommandContext, key: str, state: Any, awaited: Iterable[Action] = ()) -> None:
    holders = {action.id: action for action in awaited if action.secret_digest}
    if ctx.run_state(key).secret_names:
        found = lists.every(ctx.store, lists.Filter(_OPEN, run_key=key))
        holders |= {action.id: action for action in found if action.secret_digest}
    elif not (holders or _looks_encrypted(state)):
        ctx.put(records.CHECKPOINT_STATE.key(key), state)
        return
    values = [edits.secret_values(ctx, action) for action in holders.values()]
    _encrypt(ctx, key, Scrubber(values).checkpoint(state))


def read(ctx: CommandContext, key: str) -> Any:
    place = records.CHECKPOINT_STATE.key(key)
    state = json.decode(ctx.doc(place) or "null")
    if not _looks_encrypted(state):
        return state
    from sayso.service.engine import keyring

    if (text := keyring.decrypt(ctx, place, str(state[_ENCRYPTED]))) is None:
        raise StoreError(f"The record {place} is damaged. Restore a backup.")
    return json.decode(text)


def mask_stored(ctx: CommandContext, run: RunInfo, scrubber: Scrubber) -> None:
    """Mask a secret in the states that were written before anything marked it as one."""
    for id in run.lineage:
        key = run_key(ctx.caller.name, id, run.tenant)
        if (state := read(ctx, key)) is not None and (clean := scrubber.checkpoint(state)) != state:
            _encrypt(ctx, key, clean)
            ctx.changes.erases = True


def _encrypt(ctx: CommandContext, key: str, state: Any) -> None:
    place = records.CHECKPOINT_STATE.key(key)
    ctx.put(place, {_ENCRYPTED: ctx.keyring().encrypt(place, json.encode(state).decode())})


def _looks_encrypted(state: Any) -> bool:
    return isinstance(state, dict) and _ENCRYPTED in state
