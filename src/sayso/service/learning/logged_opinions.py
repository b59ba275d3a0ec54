"""The opinions in an action's audit chain, which unlike the action keeps every one, in order."""

from msgspec import convert

from sayso.core.events import Event, LoggedEvent
from sayso.core.opinion import JUDGED, Opinion
from sayso.core.transitions import Move

WITH_OPINION = (JUDGED, Move.REFER)
"""A call that has waited for the judge in vain is referred with a failed opinion."""


def opinions(chain: list[LoggedEvent]) -> list[tuple[Event, Opinion]]:
    return [
        (logged.event, convert(logged.details["opinion"], Opinion))
        for logged in chain
        if logged.event.type in WITH_OPINION and logged.details and "opinion" in logged.details
    ]
