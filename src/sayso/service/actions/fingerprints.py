"""Recognise a run's secrets in a text after their calls have ended, without keeping them."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from msgspec import Struct, json

from sayso.core.action import Action, RunInfo
from sayso.core.secrets import Scrubber, texts_in
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext

_END = 64
"""A long secret is known by its length and its two ends, so a look costs the same for any."""


class Fingerprint(Struct, frozen=True, array_like=True):
    first: str
    """Only where these two characters stand is a digest worth making."""
    length: int
    digest: str


def keep(ctx: CommandContext, run: RunInfo, id: str, scrubber: Scrubber) -> None:
    """They are encrypted, since a short secret could be guessed from its digest."""
    if not (ring := ctx.optional_keyring()):
        return  # A look-up is logged all the same, and no checkpoint can be written without a key.
    prints = [Fingerprint(form[:2], len(form), _digest(form, 0, len(form))) for form in scrubber]
    for key in run.keys(ctx.caller.name):
        place = records.FINGERPRINTS.key(key, id)
        ctx.put(place, ring.encrypt(place, json.encode(prints).decode()))
        # Whoever reads the fingerprints reads this too, and so loses a race with a new one.
        ctx.set_run_state(key, latest_secret=id)


def drop(ctx: CommandContext, action: Action) -> None:
    for key in action.run.keys(action.agent):
        if ctx.run_state(key).latest_secret:
            ctx.delete(records.FINGERPRINTS.key(key, action.id))


def secrets_in(ctx: CommandContext, run_key: str, value: Any) -> set[str]:
    known: dict[tuple[str, int], set[str]] = {}
    for one in _of_run(ctx, run_key):
        known.setdefault((one.first, one.length), set()).add(one.digest)
    found, text = set[str](), "\0".join(texts_in(value)) if known else ""
    for (first, length), digests in known.items():
        at = text.find(first)
        while 0 <= at <= len(text) - length:
            if _digest(text, at, length) in digests:
                found.add(text[at : at + length])
                at += max(length - _END, 0)
            at = text.find(first, at + 1)
    return found


def _of_run(ctx: CommandContext, run_key: str) -> Iterator[Fingerprint]:
    if not ctx.run_state(run_key).latest_secret:
        return
    ring = ctx.keyring()
    for place, token in ctx.store.get_all(records.FINGERPRINTS.prefix(run_key), str).items():
        # Those from before a reset of the key cannot be read.
        yield from json.decode(ring.decrypt(place, token) or "[]", type=list[Fingerprint])


def _digest(text: str, at: int, length: int) -> str:
    end, kept = at + length, min(length, _END)
    ends = text[at : at + kept] + text[end - kept : end]
    return blake2b(ends.encode(), digest_size=12).hexdigest()
