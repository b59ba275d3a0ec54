"""Answer the service's questions about paths, which only this machine can."""

from collections.abc import Callable
from typing import TypeVar

from msgspec import convert
from msgspec.structs import replace

from sayso.core.errors import Unexamined
from sayso.core.sightings import Sightings
from sayso.requests.calls import Assess, Propose

Asked = TypeVar("Asked", Propose, Assess)
T = TypeVar("T")
# Each condition of a tool asks once, unless an answer leads it to other paths.
_ROUNDS = 50


def asking(ask: Callable[[Asked], T], request: Asked) -> T:
    """Send a request, and send it again with each path examined that its rules turn on."""
    for _ in range(_ROUNDS):
        try:
            return ask(request)
        except Unexamined as wanted:
            from sayso.agent.disk import examine

            seen = (request.call.sightings or {}) | convert(examine(wanted.paths), Sightings)
            request = replace(request, call=replace(request.call, sightings=seen))
    return ask(request)
