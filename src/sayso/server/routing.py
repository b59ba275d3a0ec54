"""Find a request's route among a few. Starlette would try all of them, one after another."""

from collections.abc import Sequence

from starlette.routing import BaseRoute, Route, Router
from starlette.types import Receive, Scope, Send


class RouterByEnding(Router):
    def __init__(self, routes: Sequence[BaseRoute]) -> None:
        super().__init__(routes)
        self._routers = {
            ending: Router(
                [route for route in routes if _ending(route) in (ending, None)],
                redirect_slashes=False,
            )
            for ending in {None, *map(_ending, routes)}
        }

    async def app(self, scope: Scope, receive: Receive, send: Send) -> None:
        router = self._routers.get(scope["path"].rpartition("/")[2]) or self._routers[None]
        await router.app(scope, receive, send)


def _ending(route: BaseRoute) -> str | None:
    """The last step of each path that the route takes, or None if that varies."""
    step = route.path.rpartition("/")[2] if isinstance(route, Route) else None
    return None if step is None or "{" in step else step
