"""Two MCP servers may each have a `delete`. What a person allows for one is not for the other."""

import os

from sayso.core.conversation import field
from sayso.core.ids import key_of


def origin_of(connection: object, otherwise: object) -> str:
    """A key made from how a server is reached, so that every process finds the same one.

    `otherwise` stands for a server that has neither a URL nor a command, as one in process.
    """
    if url := field(connection, "url"):
        return key_of(str(url))[:12]
    if command := field(connection, "command"):
        # One command is two servers when a variable points it at staging or at production.
        given = field(connection, "env") or {}
        settings = sorted(item for item in given.items() if os.environ.get(item[0]) != item[1])
        words = map(str, field(connection, "args") or ())
        return key_of(str(command), *words, str(field(connection, "cwd")), repr(settings))[:12]
    return key_of(str(otherwise))[:12]
