"""Socket Mode: clicks arrive over a connection that we open, so no public address is needed."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sayso.notify.channel import DeliveryError, secret
from sayso.notify.slack.channel import Slack

Handler = Callable[[Any], dict[str, Any] | None]
"""Takes a payload, and gives what to acknowledge it with."""


@contextmanager
def connected(channel: Slack, handle: Handler) -> Iterator[Callable[[], bool]]:
    """Yields a function that says whether the connection is up. Slack's client reconnects."""
    from slack_sdk import WebClient
    from slack_sdk.errors import SlackApiError
    from slack_sdk.socket_mode import SocketModeClient

    def listen(client: Any, request: Any) -> None:
        reply = handle(request.payload) if request.type == "interactive" else None
        payload = {"payload": reply} if reply else {}
        client.send_socket_mode_response({"envelope_id": request.envelope_id, **payload})

    log = logging.getLogger("sayso.slack")
    web = WebClient(base_url=channel.url.rstrip("/") + "/", timeout=5, logger=log)
    token = secret(channel.app_token_env or "")
    client = SocketModeClient(token, logger=log, web_client=web, concurrency=4)
    client.socket_mode_request_listeners.append(listen)
    try:
        try:
            client.wss_uri = web.apps_connections_open(app_token=token)["url"]
        except SlackApiError as error:
            raise DeliveryError(
                f"Slack refused the app token: {error.response['error']}."
            ) from None
        client.connect()
        yield client.is_connected
    finally:
        client.close()
