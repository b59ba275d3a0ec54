"""What surrounds every page: the queues, and whatever is wrong or stopped."""

from dataclasses import dataclass, field

from sayso.core.brakes import Pause
from sayso.core.errors import StoreError
from sayso.core.status import Status
from sayso.desk.protocol import AUDITORS
from sayso.desk.requests.brakes import ListBrakes
from sayso.desk.requests.delivery import DeliveryHealth, GetDeliveryHealth
from sayso.desk.requests.reading import COUNT_LIMIT, CountWaiting, ListActions
from sayso.desk.requests.signals import ListSpotChecks
from sayso.display.narrating import unclaimed
from sayso.server.inbox.views import PAGE_SIZE
from sayso.server.web import Visit


@dataclass
class Frame:
    audits: bool
    queues: dict[str, int] = field(default_factory=dict)
    pauses: list[Pause] = field(default_factory=list)
    unclaimed: int = 0
    spot_checks: int = 0
    delivery: DeliveryHealth | None = None

    @property
    def waiting(self) -> int:
        return sum(self.queues.values())


def frame_of(visit: Visit) -> Frame:
    desk = visit.desk
    frame = Frame(visit.me.role in AUDITORS)
    try:
        frame.queues = desk.ask(CountWaiting())
        frame.pauses = desk.ask(ListBrakes()).pauses
        frame.delivery = desk.ask(GetDeliveryHealth())
        frame.spot_checks = len(desk.ask(ListSpotChecks(limit=PAGE_SIZE)))
        approved = desk.ask(ListActions((Status.APPROVED,), limit=COUNT_LIMIT)).actions
        now = desk.now()
    except StoreError:
        # The page that reports the fault has a frame too.
        return frame
    frame.unclaimed = sum(unclaimed(action, now) for action in approved)
    return frame


def counted(count: int) -> str:
    return f"{COUNT_LIMIT - 1}+" if count >= COUNT_LIMIT else str(count or "")
