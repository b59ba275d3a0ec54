"""Which channels a queue uses, and how to reach a person."""

from msgspec.structs import replace

from sayso.policy.model import Person, Queue


def channels_of(queue: Queue) -> set[str]:
    return {*queue.notify, *(name for step in queue.escalate for name in step.notify)}


def addressee(people: dict[str, Person], name: str) -> Person:
    """A name that is an address, as single sign-on gives, needs no entry in [people]."""
    person = people.get(name, Person())
    return replace(person, email=name) if "@" in name and not person.email else person
