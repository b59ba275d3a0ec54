"""Keep one Socket Mode connection open for each Slack app, in one process at a time."""

import logging
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from sayso.core.errors import SaysoError, StoreError
from sayso.core.ids import key_of, new_token
from sayso.notify.channel import secret
from sayso.notify.slack.channel import Slack
from sayso.notify.slack.socket import connected
from sayso.service.delivery import leases, outbox, slack_clicks
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext

_RETRY = 30
_CHECKS_DOWN = 10
log = logging.getLogger("sayso")


def _apps(engine: Engine) -> dict[str, Slack]:
    usable = slack_clicks.channels(engine.scratch())
    return {_app(channel): channel for channel in usable if channel.app_token_env}


def _app(channel: Slack) -> str:
    return key_of(channel.url, secret(channel.app_token_env or ""))


def listen(engine: Engine, stopping: threading.Event) -> None:
    """Slack allows an app ten connections, and a deployment may have more processes than that."""
    holder = new_token()
    threads: dict[str, threading.Thread] = {}
    while not stopping.is_set():
        for app, channel in _apps(engine).items():
            running = app in threads and threads[app].is_alive()
            if not running and leases.take(engine, app, holder):
                arguments = (engine, channel, holder, stopping)
                threads[app] = threading.Thread(target=_keep, args=arguments, daemon=True)
                threads[app].start()
        stopping.wait(leases.RENEWAL)
    for app in threads:
        leases.release(engine, app, holder)


def _keep(engine: Engine, channel: Slack, holder: str, stopping: threading.Event) -> None:
    app, down = _app(channel), 0
    try:
        with connected(channel, partial(_answer, engine, app)) as is_up:
            while not stopping.is_set() and app in _apps(engine):
                down = 0 if is_up() else down + 1
                if down > _CHECKS_DOWN:
                    raise ConnectionError("The connection was lost.")
                if not leases.take(engine, app, holder, renewing=True):
                    return
                engine.commit(_note, channel, "")
                stopping.wait(leases.RENEWAL)
    except Exception as error:
        cause = channel.cause(error)
        log.warning("Slack's Socket Mode is down, so its buttons do nothing. %s", cause)
        with suppress(StoreError):
            engine.commit(_note, channel, cause)
        stopping.wait(_RETRY)


def _note(ctx: CommandContext, channel: Slack, cause: str) -> None:
    key = outbox.socket_fault_key(channel.app_token_env)
    if (ctx.get(key, str) or "") != cause:
        ctx.put(key, cause)


def _answer(engine: Engine, app: str, payload: Any) -> dict[str, Any] | None:
    try:
        return slack_clicks.answer(engine, payload, lambda channel: _app(channel) == app)
    except StoreError:
        raise  # With no acknowledgement, Slack tells the person that it failed.
    except SaysoError as error:
        log.warning("A click in Slack decided nothing. %s", error)
        return None
