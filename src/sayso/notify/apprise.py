"""Any service that Apprise knows: Teams, Discord, Telegram, ntfy, SMS and the rest."""

import re
from importlib.util import find_spec
from typing import Any

from sayso.core.errors import MissingExtra
from sayso.notify.channel import Channel, DeliveryError, Problems, secret
from sayso.notify.message import Message

# This matches how chat services write a mention, or a link under another name.
_MARKUP = re.compile(r"(?<!\w)@(?=\w)|<(?=[!@#]|\w+:)|\](?=\()")
_LOOKALIKES = {"@": "\uff20", "<": "\u2039", "]": "] "}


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
        title, _, body = _MARKUP.sub(lambda m: _LOOKALIKES[m[0]], message.text).partition("\n")
        urgency = "warning" if message.type.asks else "info"
        result = self._services().notify(body.strip() or title, title, urgency, body_format="text")
        if not result:
            failed = ", ".join(service.name for service in result if not service)
            raise DeliveryError(f"Apprise could not deliver to {failed or 'its service'}.")
