"""What a suspended run goes on from, without the secrets that its calls were given.

Masking misses a secret in another encoding, so such a run's state is encrypted too.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import json

from sayso.core.action import Action, RunInfo
from sayso.core.errors import StoreError
from sayso.core.ids import run_key
from sayso.core.secrets import Scrubber
from sayso.service.actions import edits, fingerprints
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext

_ENCRYPTED = "sayso/encrypted"


def write(ctx: CommandContext, key: str, state: Any, awaited: Iterable[Action] = ()) -> None:
    # An action of format 1, or of this very commit, has no stored fingerprints.
    values = [edits.secret_values(ctx, action) for action in awaited if action.secret_digest]
    if values or ctx.run_state(key).secret_names or _looks_encrypted(state):
        scrubber = Scrubber([*values, *fingerprints.secrets_in(ctx, key, state)])
        _encrypt(ctx, key, scrubber.checkpoint(state))
    else:
        ctx.put(records.CHECKPOINT_STATE.key(key), state)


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
