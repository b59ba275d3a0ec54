"""The queues, channels and people that a policy names, and whether they are defined."""

from collections.abc import Callable, Collection, Iterator

from sayso.core.text import one_line, suggestion
from sayso.policy.lines import Path
from sayso.policy.model import DEFAULT_QUEUE, EVERYONE, GROUP, Policy, Queue, ToolRule
from sayso.policy.rulebook import Rulebook
from sayso.policy.shapes import Mistake

Mentioned = list[tuple[Path, str]]


def undefined(
    policy: Policy,
    operator: Policy | None = None,
    has_account: Callable[[str], bool] = lambda name: False,
) -> Iterator[Mistake]:
    """The operator's policy stands by itself. An agent's own may use what `operator` defines."""
    rules = Rulebook(policy, operator)
    where = "this file" if operator is None else "this file or the operator's policy"

    def missing(
        named: Mentioned, known: Collection[str], what: str, table: str
    ) -> Iterator[Mistake]:
        for path, name in named:
            if name not in known:
                name = one_line(name, 60)
                hint = suggestion(name, known) or suggestion(name.lower(), known)
                hint = hint or f" Define it in {where}, as [{table}.{name}]."
                yield path, f"There is no {what} '{name}'.{hint}"

    def is_known(name: str) -> bool:
        is_person = name.strip() not in ("", EVERYONE) and not name.startswith(GROUP)
        return not is_person or name.casefold() in rules.listed or has_account(name)

    queues = {*rules.queues, DEFAULT_QUEUE}
    for name, rule in policy.tools.items():
        yield from missing(_queues_of(rule, ("tools", name)), queues, "queue", "queues")
    for name, queue in policy.queues.items():
        path = ("queues", name)
        yield from missing(_channels_of(queue, path), rules.channels, "channel", "channels")
        if policy.people:
            people = [one for one in people_of(queue, path) if not is_known(one[1])]
            yield from missing(people, rules.people, "reviewer", "people")


def undefined_in_file(policy: Policy) -> Iterator[Mistake]:
    """For the operator's policy before the store is open, when anyone may have an account."""
    return undefined(policy, has_account=lambda name: True)


def people_of(queue: Queue, path: Path) -> Mentioned:
    named = [((*path, "owner"), queue.owner), *_listed(queue.reviewers, (*path, "reviewers"))]
    for index, step in enumerate(queue.escalate):
        named += _listed(step.to, (*path, "escalate", index, "to"))
    return named


def _channels_of(queue: Queue, path: Path) -> Mentioned:
    named = _listed(queue.notify, (*path, "notify"))
    for index, step in enumerate(queue.escalate):
        named += _listed(step.notify, (*path, "escalate", index, "notify"))
    return named


def _queues_of(rule: ToolRule, path: Path) -> Mentioned:
    named: Mentioned = [] if rule.queue is None else [((*path, "queue"), rule.queue)]
    for index, route in enumerate(rule.route or ()):
        named.append(((*path, "route", index, "queue"), route.queue))
    return named


def _listed(names: tuple[str, ...], path: Path) -> Mentioned:
    return [((*path, index), name) for index, name in enumerate(names)]
