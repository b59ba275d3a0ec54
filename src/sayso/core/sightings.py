"""What the machine that has the files says of a path. Rules judge by this, and read no disk."""

from msgspec import Struct


class Sighting(Struct, frozen=True, omit_defaults=True):
    real: str = ""
    """The path after its links, or a pattern's fixed folder. Empty if it could not be examined."""
    links: tuple[str, ...] = ()
    """Where the links lead that a pattern matches or passes through."""
    dashed: bool = False
    """A match starts with a dash, so a program would take it for a flag."""
    spaced: bool = False
    """A match has a space, quote or wildcard, so a shell or `xargs` would read it as others."""


Sightings = dict[str, Sighting]
