"""From a `url` to a service."""

import os
from os import PathLike

from sayso.core.errors import UsageError
from sayso.core.principal import Principal, Role
from sayso.core.text import one_line
from sayso.requests.protocol import Clock, Service

Url = str | PathLike[str]
_FORMS = "a SQLite path, postgresql://… or a sayso server's https://…"


def resolve(url: Url | None) -> str:
    """A URL, or an absolute path, so that a later change of directory changes nothing."""
    text = os.fspath(os.environ.get("SAYSO_URL") or "sayso.db" if url is None else url).strip()
    scheme, separator, rest = text.partition("://")
    if separator and scheme.partition("+")[0] in ("postgres", "postgresql"):
        return f"postgresql://{rest}"
    if separator and scheme in ("http", "https"):
        if not rest.strip("/"):
            raise UsageError(f"{text} names no server. Give {_FORMS}")
        return text.rstrip("/")
    if separator and not (scheme == "sqlite" and rest.startswith("/")):
        raise UsageError(f"sayso cannot use a {one_line(scheme, 30)}:// URL. Give {_FORMS}")
    path = rest[1:] if separator else text
    if path in ("", ":memory:") or "\0" in path:
        raise UsageError(f"{path!r} cannot hold approvals across restarts. Give {_FORMS}")
    return os.path.realpath(os.path.expanduser(path))


def is_server(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def connect(
    url: Url | None,
    caller: Principal,
    *,
    token: str | None = None,
    create: bool = False,
    upgrade: bool = True,
    clock: Clock | None = None,
) -> Service:
    """Through a server, the token says who is asking, and must agree with `caller`."""
    resolved = resolve(url)
    if is_server(resolved):
        from sayso.client.remote import RemoteService

        return RemoteService(resolved, token or os.environ.get("SAYSO_TOKEN"), caller, clock=clock)
    from sayso.service.local import LocalService
    from sayso.store.open_stores import open_store

    service = LocalService(
        open_store(resolved, create=create, upgrade=upgrade), caller, clock=clock
    )
    if caller.role is Role.REVIEWER:
        from sayso.service.accounts import people

        # An application that has the database may act for a tenant's reviewer, under their name.
        account = people.find(service.scratch(), caller.name)
        if account and account.tenant:
            return service.acting_as(people.principal(account))
    return service
