"""Build a policy's channels, or say which key stands in the way."""

from collections.abc import Iterator
from typing import Any

from msgspec import convert

from sayso.core.notices import NoticeType
from sayso.core.text import not_one_of, one_line
from sayso.notify import kinds
from sayso.notify.channel import Channel, DeliveryError, misnamed, unset
from sayso.notify.web import bad_url
from sayso.policy.directory import Directory
from sayso.policy.lines import Path
from sayso.policy.model import Person, Policy
from sayso.policy.shapes import Mistake, mistakes


def problems(policy: Policy, *, secrets: bool) -> Iterator[Mistake]:
    """With `secrets`, also what this process lacks in order to deliver."""
    for name, table in policy.channels.items():
        yield from _examine(name, table, secrets)[1]
    for name, queue in policy.queues.items():
        if on_call := queue.on_call:
            variable = on_call.token_env
            found = {
                "url": bad_url(on_call.url),
                "token_env": misnamed(variable) or (unset(variable) if secrets else None),
            }
            yield from ((("queues", name, "on_call", k), v) for k, v in found.items() if v)


def build(name: str, table: dict[str, Any]) -> Channel:
    channel, found = _examine(name, table, secrets=True)
    if channel is None or found:
        raise DeliveryError(found[0][1])
    return channel


def variables(name: str, table: dict[str, Any]) -> dict[str, str]:
    """The environment variables that a channel reads, by key, its defaults included."""
    channel = _examine(name, table, secrets=False)[0]
    return channel.variables() if channel else {}


def _examine(
    name: str, table: dict[str, Any], secrets: bool
) -> tuple[Channel | None, list[Mistake]]:
    path: Path = ("channels", name)
    options = dict(table)
    if (kind := options.pop("kind", None)) is None:
        choices = ", ".join(kinds.names())
        return None, [(path, f"[channels.{one_line(name, 60)}] needs a `kind`: one of {choices}.")]
    try:
        shape = kinds.find(str(kind))
    except Exception as error:
        return None, [((*path, "kind"), f"'{kind}' cannot be loaded: {one_line(str(error))}")]
    if shape is None:
        return None, [((*path, "kind"), not_one_of("channel kind", kind, kinds.names()))]
    if wrong := list(mistakes(options, shape, path)):
        return None, wrong
    channel = convert(options, shape)
    found = [(key, why) for key, name in channel.variables().items() if (why := misnamed(name))]
    found += channel.problems()
    if secrets and not found:
        found += channel.secret_problems()
    return channel, [((*path, key), why) for key, why in found]


def unowned(queue: str) -> str:
    """The warning for a queue that no policy defines."""
    return (
        f"The queue '{queue}' has no owner and notifies nobody: its calls show only in the "
        f"agent's log and the inbox. Define [queues.{queue}]."
    )


def unheard(directory: Directory) -> dict[str, str]:
    """The queues whose new requests reach nobody, each with a sentence that says why."""
    rules, found = directory.rules, {}
    for name, queue in rules.queues.items():
        people = [*directory.addressees(directory.reviewers(name)).values()] or [Person()]
        if not any(_alerts(key, rules.channels.get(key, {}), people) for key in queue.notify):
            why = (
                "none of its channels reaches its people" if queue.notify else "it has no `notify`"
            )
            found[name] = f"The queue '{name}' notifies nobody: {why}."
    return found


def _alerts(name: str, table: dict[str, Any], people: list[Person]) -> bool:
    # A kind that this process does not know may be installed in another, so it counts as working.
    channel = _examine(name, table, secrets=False)[0]
    return not channel or (channel.wants(NoticeType.WAITING) and any(map(channel.reaches, people)))
