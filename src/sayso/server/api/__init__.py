"""The JSON API. It has a route for each request of the service, and two ways to wait."""

from starlette.routing import Route

from sayso.requests import wire
from sayso.server.api import long_poll, openapi
from sayso.server.api.operations import Endpoint

routes = [
    *(
        Route(wire.API + one.path, Endpoint(one).answer, methods=[one.method])
        for one in wire.operations()
    ),
    Route(wire.API + long_poll.WAIT.path, long_poll.wait),
    Route(wire.API + long_poll.EVENTS.path, long_poll.events),
    Route("/openapi.json", openapi.describe),
]
