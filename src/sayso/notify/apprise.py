"""Any service that Apprise knows: Teams, Discord, Telegram, ntfy, SMS and the rest."""

import re
from importlib.util import find_spec
from typing import Any

from sayso.core.errors import MissingExtra
from sayso.notify.channel import Channel, DeliveryError, Problems, secret
from sayso.notify.message import SHORTENED, Message

# This matches how chat services write a mention, or a link under another name.
_MARKUP = re.compile(r"(?<!\w)@(?=\w)|<(?=[!@#]|\w+:)|\](?=\()")
_LOOKALIKES = {"@": "\uff20", "<": "\u2039", "]": "] "}
_BREAK = len("\r\n")


class Apprise(Channel):
    url_env: str
    """Apprise's URLs hold their credentials, so the whole URL is the secret."""

    def secret_problems(self) -> Problems:
        if find_spec("apprise") is None:
            yield "kind", str(MissingExtra.named("apprise", "This channel"))
        elif missing := list(super().secret_problems()):
            yield from missing
        elif not self._services():
            yield "url_env", f"{self.url_env} does not hold a URL that Apprise knows."

    def _services(self) -> Any:
        import apprise

        # Either default would use a thread pool, which takes no work while a script is exiting.
        asset = apprise.AppriseAsset(async_mode=False, service_timeout=0)
        return apprise.Apprise(secret(self.url_env), asset)

    def send(self, message: Message) -> None:
        services = self._services()
        title, body = _fitted(message, min(services, key=lambda service: service.body_maxlen))
        urgency = "warning" if message.type.asks else "info"
        result = services.notify(body or title, title, urgency, body_format="text")
        if not result:
            failed = ", ".join(service.name for service in result if not service)
            # Apprise does not say why, and a service may count its limit in another way.
            cause = f"Apprise could not deliver to {failed or 'its service'}."
            raise DeliveryError(cause, shorten=True)


def _fitted(message: Message, service: Any) -> tuple[str, str]:
    """The title and the body within the service's limits. The link is the last to give way."""
    title, _, body = _inert(message.text).strip().partition("\n")
    body, room = body.strip(), service.body_maxlen
    is_shared = service.title_maxlen <= 0 or service.overflow_amalgamate_title
    title_room = service.title_maxlen if service.title_maxlen > 0 else room
    size = len(body or title) + body.count("\n") + is_shared * (len(title) + _BREAK)
    if (size <= room and len(title) <= title_room) or service.overflow_mode == "split":
        return title, body
    where = message.link or (f"sayso show {message.action.id}" if message.action else "")
    if is_shared:
        title_room = min(title_room, max(room - len(where) - _BREAK, len(message.lead)))
    title = _cut(title, title_room)
    room -= is_shared * (len(title) + _BREAK)
    lines: list[str] = []
    rest = (line for line in body.split("\n") if line not in (message.where, SHORTENED))
    for line in (*filter(None, [where]), SHORTENED, *rest):
        if len(line) > room:
            # A part of a link or of the notice is of no use.
            lines += [_cut(line, room)] if len(lines) > 1 and room > 0 else []
            break
        lines.append(line)
        room -= len(line) + _BREAK
    return title, "\n".join(lines)


def _inert(text: str) -> str:
    return _MARKUP.sub(lambda match: _LOOKALIKES[match[0]], text)


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else text[: room - 1] + "…"
