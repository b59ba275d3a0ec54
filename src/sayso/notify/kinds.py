"""From the `kind` in a policy to a class.

A policy can only choose among what is installed or registered. It never names code to import.
"""

from pkgutil import resolve_name
from typing import Any

from sayso.core.errors import UsageError
from sayso.notify.channel import Channel

_GROUP = "sayso.channels"
_BUILT_IN = {
    "apprise": "sayso.notify.apprise:Apprise",
    "email": "sayso.notify.email:Email",
    "pagerduty": "sayso.notify.pagerduty:PagerDuty",
    "slack": "sayso.notify.slack.channel:Slack",
    "webhook": "sayso.notify.webhook:Webhook",
}
_registered: dict[str, type[Channel]] = {}


def register(kind: str, channel: type[Channel]) -> None:
    """Let policies use `kind` in this process. An entry point does so for every process."""
    if kind in _BUILT_IN:
        raise UsageError(f"The channel kind '{kind}' is built in. Choose another name.")
    _registered[kind] = _checked(channel)


def find(kind: str) -> type[Channel] | None:
    if kind in _registered:
        return _registered[kind]
    if kind in _BUILT_IN:
        return _checked(resolve_name(_BUILT_IN[kind]))
    return next((_checked(point.load()) for point in _installed() if point.name == kind), None)


def names() -> list[str]:
    return sorted({*_BUILT_IN, *_registered, *(point.name for point in _installed())})


def _installed() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group=_GROUP)


def _checked(channel: Any) -> type[Channel]:
    if not (isinstance(channel, type) and issubclass(channel, Channel)):
        raise UsageError(f"{channel!r} is not a subclass of sayso.notify.Channel.")
    return channel
