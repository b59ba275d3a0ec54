"""Whether notifications get through."""

from collections.abc import Sequence

from starlette.responses import Response

from sayso.core.notices import Trial
from sayso.requests.delivery import GetDeliveryHealth, TryChannels
from sayso.requests.protocol import ADMINS
from sayso.server.web import Visit, page


@page("/notifications")
def health(visit: Visit, trials: Sequence[Trial] = ()) -> Response:
    found = visit.service.ask(GetDeliveryHealth())
    return visit.render("delivery.html", health=found, trials=trials)


@page("/notifications", "POST", roles=ADMINS)
def send_test(visit: Visit) -> Response:
    return health(visit, visit.service.ask(TryChannels()))
