"""Post to a Slack conversation, and update the message when its action changes."""

import hmac
import time
from importlib.util import find_spec
from typing import Any

from msgspec import json

from sayso.core.errors import MissingExtra
from sayso.notify import web
from sayso.notify.channel import TIMEOUT, Channel, DeliveryError, Problems, secret
from sayso.notify.message import Message
from sayso.notify.slack import blocks

SKEW = 5 * 60
_CONTENT_REFUSED = (
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_too_long",
    "msg_blocks_too_long",
)
_NEVER_ACCEPTED = (*_CONTENT_REFUSED, "cant_update_message")
_MESSAGE_GONE = ("message_not_found", "edit_window_closed")
_HINTS = {
    "not_in_channel": "Invite the app to the channel.",
    "channel_not_found": "Check `channel`, and invite the app to it.",
    "invalid_auth": "Check the token.",
    "missing_scope": "The app needs the chat:write scope.",
}


class Slack(Channel):
    channel: str
    token_env: str = "SLACK_BOT_TOKEN"
    signing_secret_env: str | None = None
    """Set this to take clicks that Slack sends to the server."""
    app_token_env: str | None = None
    """Set this to take clicks over Socket Mode. With neither, messages have only a link."""
    url: str = "https://slack.com/api"

    def problems(self) -> Problems:
        yield from web.url_problems(self.url)
        if not self.channel.strip():
            yield "channel", '`channel` must be an id such as "C0123ABCD", or a "#name".'

    def secret_problems(self) -> Problems:
        yield from super().secret_problems()
        if self.app_token_env and find_spec("slack_sdk") is None:
            yield "app_token_env", str(MissingExtra.named("slack", "Socket Mode"))

    def send(self, message: Message) -> str:
        quiet = {"unfurl_links": False, "unfurl_media": False, "mrkdwn": False}
        sent = self.call(
            "chat.postMessage", channel=self.channel, **self._content(message), **quiet
        )
        return f"{sent['channel']} {sent['ts']}"

    def update(self, message: Message) -> None:
        if message.receipt:
            channel, ts = message.receipt.split()
            self.call("chat.update", channel=channel, ts=ts, **self._content(message))

    def _content(self, message: Message) -> dict[str, Any]:
        return blocks.content(message, buttons=bool(self.signing_secret_env or self.app_token_env))

    def call(self, method: str, *, timeout: float = TIMEOUT, **arguments: Any) -> dict[str, Any]:
        headers = {
            "authorization": f"Bearer {secret(self.token_env)}",
            "content-type": "application/json; charset=utf-8",
        }
        url, body = f"{self.url.rstrip('/')}/{method}", json.encode(arguments)
        reply = json.decode(
            web.request("POST", url, content=body, headers=headers, timeout=timeout),
            type=dict[str, Any],
        )
        error = str(reply.get("error"))
        if reply.get("ok") or error in _MESSAGE_GONE:
            return reply
        cause = f"Slack refused {method}: {error}. {_HINTS.get(error, '')}"
        raise DeliveryError(
            cause.strip(), permanent=error in _NEVER_ACCEPTED, shorten=error in _CONTENT_REFUSED
        )

    def signed(self, body: bytes, timestamp: str, signature: str) -> bool:
        """Whether this channel's app sent a request, within the last few minutes."""
        key = secret(self.signing_secret_env or "")
        if not (key and timestamp.isascii() and timestamp.isdecimal() and len(timestamp) < 20):
            return False
        mac = hmac.new(key.encode(), f"v0:{timestamp}:".encode() + body, "sha256").hexdigest()
        fresh = abs(time.time() - int(timestamp)) <= SKEW
        return fresh and hmac.compare_digest(f"v0={mac}".encode(), signature.encode())
