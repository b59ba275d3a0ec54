"""Slack's interactivity endpoint. Requests are authenticated by their signature."""

from urllib.parse import parse_qs

from msgspec import DecodeError, json
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from sayso.core.errors import Forbidden, UsageError
from sayso.notify.slack.channel import Slack
from sayso.server.site import read_body, site_of
from sayso.service.delivery import slack_clicks
from sayso.service.local import LocalService

_BODY_LIMIT = 1024 * 1024


async def interact(request: Request) -> Response:
    site, body = site_of(request), await read_body(request, _BODY_LIMIT)
    timestamp = request.headers.get("x-slack-request-timestamp", "")
    signature = request.headers.get("x-slack-signature", "")
    return await site.off_loop(_answer, site.service, body, timestamp, signature)


def _answer(service: LocalService, body: bytes, timestamp: str, signature: str) -> Response:
    def vouches(channel: Slack) -> bool:
        return channel.signed(body, timestamp, signature)

    if not any(map(vouches, slack_clicks.channels(service.scratch()))):
        raise Forbidden("The Slack signature is missing, wrong or more than five minutes old.")
    try:
        # Slack's check of the certificate is a signed request with no payload.
        payload = json.decode(parse_qs(body.decode()).get("payload", ["null"])[0])
    except (DecodeError, UnicodeError, RecursionError):
        raise UsageError("The `payload` field is not JSON.") from None
    reply = slack_clicks.answer(service, payload, vouches)
    return JSONResponse(reply) if reply else Response()


routes = [Route("/slack/interactions", interact, methods=["POST"])]
