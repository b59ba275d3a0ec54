"""A short name for an MCP server. The rest of its command or its URL may hold a password."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from sayso.core.text import one_line

_OPTION = re.compile(r"-|\w+=|\w+://")
_TAKES_VALUE = re.compile(r"(?!(-[ymiu]|-it|--yes|--rm)$)-[^=]+")
_LAUNCHER = re.compile(r"(python|pypy)[\d.]*|npx|node|bunx?|uvx?|pipx|docker|run|env")


def of_url(url: str) -> str:
    host = re.split("[/?#]", url.partition("//")[2])[0]
    return one_line(host.rpartition("@")[2], 60)


def without_values(words: Sequence[str]) -> list[str]:
    """A command less each word that may be an option's value, such as a token."""
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if not _TAKES_VALUE.fullmatch(before)]


def of_command(words: Sequence[str]) -> str:
    names = [PurePath(word).name for word in words if not _OPTION.match(word)]
    return one_line(next((name for name in names if not _LAUNCHER.fullmatch(name)), words[0]), 60)
