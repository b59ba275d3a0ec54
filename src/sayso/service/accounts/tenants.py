"""Hold the requests of a tenant's reviewer or agent to that tenant."""

from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from sayso.core.action import RunInfo
from sayso.core.errors import Forbidden
from sayso.core.principal import Principal
from sayso.core.text import one_line
from sayso.requests.calls import Call
from sayso.requests.protocol import Reply, Request

S = TypeVar("S", bound=Struct)


def admit(caller: Principal, for_tenants: bool) -> None:
    """What nobody has made to keep to a tenant is refused, so that an addition cannot leak."""
    if caller.tenant is not None and not for_tenants:
        raise Forbidden(
            f"{caller.name} belongs to the tenant '{caller.tenant}'. This is not open to tenants."
        )


def confined(caller: Principal, request: Request[Reply]) -> Request[Reply]:
    """The request with the caller's tenant wherever it can name one."""
    admit(caller, request.for_tenants)
    return _filled(caller, request)


def _filled(caller: Principal, struct: S) -> S:
    changes: dict[str, Any] = {}
    for name in struct.__struct_fields__:
        value = getattr(struct, name)
        if isinstance(value, (Call, RunInfo)):
            changes[name] = _filled(caller, value)
        elif name == "tenant":
            if value not in (None, caller.tenant):
                raise Forbidden(
                    f"{caller.name} belongs to the tenant '{caller.tenant}', "
                    f"and cannot act for '{one_line(value, 60)}'."
                )
            changes[name] = caller.tenant
    return replace(struct, **changes)


def named(tenant: str | None) -> dict[str, str]:
    """For an audit event's details, which say nothing of tenants where there are none."""
    return {} if tenant is None else {"tenant": tenant}
