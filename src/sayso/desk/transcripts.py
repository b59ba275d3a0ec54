"""A run's conversation, stored once: each message under its digest, and excerpts that list them."""

from msgspec import json

from sayso.core.action import Action
from sayso.core.conversation import Excerpt, Message, scrubbed, within_limit
from sayso.core.ids import digest
from sayso.core.secrets import Scrubber
from sayso.desk.work import Work

Listing = tuple[str | None, list[str]]


def keep(work: Work, run_key: str, excerpt: Excerpt | None, scrubber: Scrubber) -> str | None:
    changes = work.unit.changes
    if scrubber:
        # The secret may have been typed, and stored, before anything marked it as one.
        for key, body in work.unit.store.texts(f"{run_key}/m").items():
            message = json.decode(body, type=Message)
            if (clean := scrubbed(message, scrubber)) != message:
                changes.rewrites[key] = json.encode(clean).decode()
                changes.erases = True
    if excerpt is None or not excerpt.messages:
        return excerpt.base if excerpt else None
    names = []
    for message in within_limit(
        [scrubbed(m, scrubber) if scrubber else m for m in excerpt.messages]
    ):
        encoded = json.encode(message)
        names.append(digest(encoded)[:20])
        changes.texts[f"{run_key}/m{names[-1]}"] = encoded.decode()
    name = excerpt.key
    changes.texts[f"{run_key}/x{name}"] = json.encode((excerpt.base, names)).decode()
    return name


def conversation(work: Work, action: Action) -> list[Message]:
    """As it stood when the call was proposed."""
    return read(work, action.run_key, action.conversation)


def read(work: Work, run_key: str, name: str | None) -> list[Message]:
    if name is None:
        return []
    prefix, parts = f"{run_key}/", []
    texts = work.unit.store.texts(prefix)
    while listing := texts.pop(f"{prefix}x{name}", None):
        base, names = json.decode(listing, type=Listing)
        parts.append(names)
        name = base or ""
    bodies = (texts.get(f"{prefix}m{name}") for names in reversed(parts) for name in names)
    return [json.decode(body, type=Message) for body in bodies if body]
