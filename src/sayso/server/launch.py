"""A whole server: the application on a port, with the background duties."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_network

from sayso.core.errors import StoreError, UsageError
from sayso.core.text import one_line
from sayso.server import hook
from sayso.server.app import create_app
from sayso.server.listener import Server, listen
from sayso.server.site import Site
from sayso.service import background
from sayso.service.accounts.sign_in import tidy

_TIDY_EVERY = 600


@contextmanager
def serving(
    site: Site, host: str = "127.0.0.1", port: int = 0, *, proxies: Sequence[str] = ()
) -> Iterator[Server]:
    """Port 0 takes any that is free."""
    for proxy in proxies:
        try:
            ip_network(proxy)
        except ValueError:
            raise UsageError(
                f"The proxy '{one_line(proxy, 60)}' is not an address or a network like 10.0.0.0/8."
            ) from None
    hook.prepare(site.service)
    server = Server(create_app(site), listen(host, port), proxies=proxies)
    stopping = threading.Event()

    def keep_tidy() -> None:
        while not stopping.wait(_TIDY_EVERY):
            with suppress(StoreError):
                tidy(site.service)

    with ExitStack() as stops:
        background.start_once(site.service, inbox_url=server.url)
        stops.callback(background.stop_all)
        stops.callback(server.start().stop)
        stops.callback(stopping.set)
        threading.Thread(target=keep_tidy, name="sayso-tidy", daemon=True).start()
        yield server
