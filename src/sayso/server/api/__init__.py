"""The JSON API. It has a route for each request of the desk, and two ways to wait."""

from starlette.routing import Route

from sayso.desk import wire
from sayso.server.api import openapi, waiting
from sayso.server.api.operations import Endpoint

routes = [
    *(
        Route(wire.API + one.path, Endpoint(one).answer, methods=[one.method])
        for one in wire.operations()
    ),
    Route(wire.API + waiting.WAIT.path, waiting.wait),
    Route(wire.API + waiting.EVENTS.path, waiting.events),
    Route("/openapi.json", openapi.describe),
]
