"""What surrounds every page: the queues, and whatever is wrong or stopped."""

from dataclasses import dataclass, field

from sayso.cards.status_words import unclaimed
from sayso.core.action import Action
from sayso.core.controls import Pause
from sayso.core.errors import StoreError
from sayso.core.principal import Role
from sayso.core.status import Status
from sayso.requests.actions import COUNT_LIMIT, CountWaiting, ListActions
from sayso.requests.controls import ListBrakes
from sayso.requests.delivery import DeliveryHealth, GetDeliveryHealth
from sayso.requests.protocol import AUDITORS
from sayso.requests.signals import ListSpotChecks
from sayso.server.inbox.views import PAGE_SIZE
from sayso.server.web import Visit

# A call is blocked a moment after its approval, when the reviewer is already at the next card.
_BLOCKS_READ = 25
_BLOCK_SHOWN_SECONDS = 900


@dataclass
class Frame:
    audits: bool
    lacks_password: bool
    """The visitor is an admin who could not sign in again without a new link."""
    queues: dict[str, int] = field(default_factory=dict)
    pauses: list[Pause] = field(default_factory=list)
    unclaimed: int = 0
    blocked: list[Action] = field(default_factory=list)
    """What the visitor approved and was then stopped, a short while ago."""
    spot_checks: int = 0
    delivery: DeliveryHealth | None = None

    @property
    def waiting(self) -> int:
        return sum(self.queues.values())


def frame_of(visit: Visit) -> Frame:
    service, account = visit.service, visit.identity and visit.identity.account
    has_way_in = not account or account.has_password or account.subject
    frame = Frame(visit.me.role in AUDITORS, visit.me.role is Role.ADMIN and not has_way_in)
    try:
        frame.queues = service.ask(CountWaiting())
        pauses, tenant = service.ask(ListBrakes(grants=False)).pauses, visit.me.tenant
        # One tenant's pause is no banner on every page of the operator's.
        frame.pauses = [p for p in pauses if p.tenant in (None, tenant) or p.by == visit.me.name]
        frame.delivery = None if tenant else service.ask(GetDeliveryHealth())
        frame.spot_checks = len(service.ask(ListSpotChecks(limit=PAGE_SIZE)))
        approved = service.ask(ListActions((Status.APPROVED,), limit=COUNT_LIMIT)).actions
        blocked = service.ask(ListActions((Status.BLOCKED,), limit=_BLOCKS_READ)).actions
        now = service.now()
    except StoreError:
        # The error page has a frame too, so a store that is down must not fail here.
        return frame
    frame.unclaimed = sum(
        not any(pause.covers(action.agent, action.tool, action.run.tenant) for pause in pauses)
        for action in approved
        if unclaimed(action, now)
    )
    frame.blocked = [
        action
        for action in blocked
        if now - (action.finished_at or 0) < _BLOCK_SHOWN_SECONDS
        and any(vote.name == visit.me.name for vote in action.votes)
    ]
    return frame


def counted(count: int) -> str:
    return f"{COUNT_LIMIT - 1}+" if count >= COUNT_LIMIT else str(count or "")
