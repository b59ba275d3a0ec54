"""An action as a person reviews it."""

from sayso.cards.card import Card
from sayso.requests.protocol import PEOPLE, Request


class GetCard(Request[Card], frozen=True):
    """An action with its warnings, what the caller can do with it, and its background."""

    route = "GET /actions/{id}/card"
    roles = PEOPLE
    for_tenants = True
    id: str
