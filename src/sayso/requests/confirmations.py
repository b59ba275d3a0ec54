"""An app passes on what its customer answers. Its token can do nothing else."""

from typing import Annotated

from msgspec import Meta, field

from sayso.core.confirmation import Confirmation, ConfirmationLink
from sayso.core.ids import new_token
from sayso.requests.protocol import AGENTS, APPS, Request

LINK_LASTS = 15 * 60


class GetConfirmation(Request[Confirmation], frozen=True):
    """The card of a call that was put to the person whom its run acts for."""

    route = "GET /actions/{id}/confirmation"
    roles = APPS | AGENTS
    for_tenants = True
    id: str
    acting_for: str
    """The signed-in customer, who has to be the run's `on_behalf_of`."""


class Answer(Request[Confirmation], frozen=True, kw_only=True):
    roles = APPS
    for_tenants = True
    revision: int | None = None
    """The revision that the customer saw. The answer is refused if the call has changed."""
    request_id: str = field(default_factory=new_token)
    """Send the same one with a retry, so that it is not taken for a second answer."""


class Accept(Answer, frozen=True):
    """The customer says yes."""

    route = "POST /actions/{id}/accept"
    id: str
    acting_for: str


class Decline(Answer, frozen=True):
    """The customer says no. The model reads the reason."""

    route = "POST /actions/{id}/decline"
    id: str
    acting_for: str
    reason: str | None = None


class CreateConfirmationLink(Request[ConfirmationLink], frozen=True):
    """A link to a page on which the customer can read this one card and answer it."""

    route = "POST /actions/{id}/link"
    roles = APPS
    for_tenants = True
    id: str
    acting_for: str
    seconds: Annotated[float, Meta(gt=0)] = LINK_LASTS
    """How long it works, up to a day."""
