"""The commands of a call as a card lists them."""

from typing import NamedTuple

from sayso.core.action import Action
from sayso.core.parts import Part

_MOST = 20


class Listed(NamedTuple):
    parts: list[Part]
    left_out: str
    """Says how many more there are."""


def listed(action: Action) -> Listed | None:
    """In their order. Where there are too many, those that ask for a person are kept first."""
    parts = [] if action.edited else [part for part in action.parts if part.text]
    if not (parts[1:] or any(part.why for part in parts)):
        return None
    places = sorted(range(len(parts)), key=lambda place: not parts[place].asks)
    rest = [parts[place] for place in places[_MOST:]]
    asking = sum(part.asks for part in rest)
    left_out = f"{len(rest)} more, of which {asking or 'none'} ask for a person." if rest else ""
    return Listed([parts[place] for place in sorted(places[:_MOST])], left_out)
