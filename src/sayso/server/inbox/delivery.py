"""Whether notifications get through."""

from starlette.responses import Response

from sayso.desk.protocol import ADMINS
from sayso.desk.requests.delivery import GetDeliveryHealth, TryChannels
from sayso.server.web import Visit, page


@page("/notifications")
def health(visit: Visit) -> Response:
    return visit.render("delivery.html", health=visit.desk.ask(GetDeliveryHealth()), trials=[])


@page("/notifications", "POST", roles=ADMINS)
def send_test(visit: Visit) -> Response:
    trials = visit.desk.ask(TryChannels())
    return visit.render("delivery.html", health=visit.desk.ask(GetDeliveryHealth()), trials=trials)


routes = [health, send_test]
