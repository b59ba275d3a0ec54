"""A run's conversation, stored once: each message under its digest, and excerpts that list them."""

from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING

from msgspec import json
from msgspec.structs import replace

from sayso.core.action import Action
from sayso.core.conversation import LEFT_OUT, ChatMessage, Excerpt, scrubbed, within_limit
from sayso.core.ids import digest, new_token
from sayso.core.secret_arguments import with_masked_calls
from sayso.core.secrets import Scrubber
from sayso.requests.calls import Call
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.store.base import Store

if TYPE_CHECKING:
    from sayso.service.engine.keyring import Keyring

Listing = tuple[str | None, list[str]]
_KEYED = "k"
"""Starts the name of a message from which no guess at a masked secret can be checked."""


def masked(ctx: CommandContext, run_key: str, call: Call) -> Call:
    """Mask the secrets of every call in the conversation, for an agent that has not done so."""
    excerpt = call.conversation
    if excerpt is None or excerpt.masked:
        return call
    names = {spec.name: spec.secret for spec in (call.tool, *call.step_tools)}
    messages, found = with_masked_calls(
        excerpt.messages, ctx.run_state(run_key).secret_names | names
    )
    scrubber = Scrubber([*found, *map(call.arguments.get, call.tool.secret)])
    excerpt = replace(excerpt, messages=tuple(scrubbed(message, scrubber) for message in messages))
    reasoning = call.reasoning and scrubber.text(call.reasoning)
    return replace(call, conversation=excerpt, reasoning=reasoning)


def keep(
    ctx: CommandContext, run_key: str, excerpt: Excerpt | None, scrubber: Scrubber
) -> str | None:
    changes = ctx.changes
    if excerpt is None or not excerpt.messages:
        return excerpt.base if excerpt else None
    names = []
    # A process that knows nothing of a masked secret must arrive at the masked message's name.
    ring = ctx.keyring() if ctx.run_state(run_key).keyed_messages else None
    said = [m for m in excerpt.messages if m.text or m.calls or m.answers]
    for message in within_limit([scrubbed(m, scrubber) if scrubber else m for m in said]):
        encoded = json.encode(message)
        plain = digest(encoded)[:20]
        names.append(_keyed(ring, plain) if ring else plain)
        changes.texts[records.MESSAGE.key(run_key, names[-1])] = encoded.decode()
    name = excerpt.key
    changes.texts[records.EXCERPT.key(run_key, name)] = json.encode((excerpt.base, names)).decode()
    return name


def keep_apart(
    ctx: CommandContext, run_key: str, excerpt: Excerpt, scrubber: Scrubber
) -> str | None:
    """A masked copy of the whole conversation, for a call that may not rewrite the shared one."""
    messages = (*read(ctx, run_key, excerpt.base), *excerpt.messages)
    copy = Excerpt(tuple(scrubbed(message, scrubber) for message in messages))
    return keep(ctx, run_key, copy, scrubber)


def mask_stored(ctx: CommandContext, run_key: str, scrubber: Scrubber) -> None:
    """Mask a secret in earlier messages, where it was typed before anything marked it as one.

    A refused call must not do this, or any words could be passed as a secret to hide them.
    """
    changes, start = ctx.changes, records.MESSAGE.prefix(run_key)
    renamed: dict[str, str] = {}
    for key, body in ctx.store.texts(start).items():
        message = json.decode(body, type=ChatMessage)
        if (clean := scrubbed(message, scrubber)) == message:
            continue
        name, masked_body = key.removeprefix(start), json.encode(clean).decode()
        if name.startswith(_KEYED):
            changes.rewrites[key] = masked_body
        else:
            renamed[name] = _keyed(ctx.keyring(), name)
            changes.rewrites[key], changes.texts[start + renamed[name]] = None, masked_body
        changes.erases = True
        for family in (records.MASKED_RUN, records.STALE_TERMS):
            ctx.put(family.key(run_key), new_token())
    if renamed:
        ctx.set_run_state(run_key, keyed_messages=True)
        _rename(ctx, run_key, renamed)


def _rename(ctx: CommandContext, run_key: str, renamed: dict[str, str]) -> None:
    start, changes = records.EXCERPT.prefix(run_key), ctx.changes
    unstored = {key: text for key, text in changes.texts.items() if key.startswith(start)}
    for key, listing in (unstored | ctx.store.texts(start)).items():
        base, names = json.decode(listing, type=Listing)
        if not renamed.keys().isdisjoint(names):
            changes.rewrites[key] = json.encode((base, [renamed.get(n, n) for n in names])).decode()


def _keyed(ring: "Keyring", name: str) -> str:
    return _KEYED + ring.digest(name)[:20]


def conversation(ctx: CommandContext, action: Action) -> list[ChatMessage]:
    """As it stood when the call was proposed."""
    return read(ctx, action.run_key, action.conversation)


def read(ctx: CommandContext, run_key: str, name: str | None) -> list[ChatMessage]:
    return Reader(ctx.store).read(run_key, name)


class Reader:
    """Reads a run's texts once, for any number of its actions in a row."""

    def __init__(self, store: Store) -> None:
        self._texts = lru_cache(maxsize=1)(store.texts)
        self._message = lru_cache(maxsize=4096)(json.Decoder(ChatMessage).decode)
        self._latest: dict[str, list[ChatMessage]] = {}
        """What was read last, by its excerpt's key. A run's next excerpt usually builds on it."""

    def read(self, run_key: str, name: str | None) -> list[ChatMessage]:
        if name is None:
            return []
        texts, parts = self._texts(f"{run_key}/"), dict[str, list[str]]()
        wanted = key = records.EXCERPT.key(run_key, name)
        base = None
        while key not in parts and key not in self._latest and (listing := texts.get(key)):
            base, parts[key] = json.decode(listing, type=Listing)
            key = records.EXCERPT.key(run_key, base or "")
        names = chain.from_iterable(reversed(parts.values()))
        bodies = (texts.get(records.MESSAGE.key(run_key, name)) for name in names)
        # A `base` that was never stored must not make the rest look like the whole.
        earlier = self._latest.get(key, [LEFT_OUT] if base else [])
        messages = [*earlier, *(self._message(body) for body in bodies if body)]
        self._latest = {wanted: messages}
        return messages
