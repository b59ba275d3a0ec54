"""Whether notifications get through."""

from starlette.responses import Response

from sayso.requests.delivery import GetDeliveryHealth, TryChannels
from sayso.requests.protocol import ADMINS
from sayso.server.web import Visit, page


@page("/notifications")
def health(visit: Visit) -> Response:
    return visit.render("delivery.html", health=visit.service.ask(GetDeliveryHealth()), trials=[])


@page("/notifications", "POST", roles=ADMINS)
def send_test(visit: Visit) -> Response:
    trials = visit.service.ask(TryChannels())
    return visit.render(
        "delivery.html", health=visit.service.ask(GetDeliveryHealth()), trials=trials
    )


routes = [health, send_test]
