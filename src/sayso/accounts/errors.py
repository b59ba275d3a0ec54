"""Refusals that come before any role is looked at."""

from sayso.core.errors import Forbidden


class Unauthenticated(Forbidden):
    """No token, session, link or password, or one that proves nothing."""

    code = "UNAUTHENTICATED"


class Throttled(Forbidden):
    code = "THROTTLED"
