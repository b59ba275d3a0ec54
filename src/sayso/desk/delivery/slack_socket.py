"""Keep one Socket Mode connection open for each Slack app, in one process at a time."""

import logging
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from sayso.core.errors import SaysoError, StoreError
from sayso.core.ids import key_of, new_token
from sayso.desk.delivery import leasing, outbox, slack_clicks
from sayso.desk.local import LocalDesk
from sayso.desk.work import Work
from sayso.notify.channel import secret
from sayso.notify.slack.channel import Slack
from sayso.notify.slack.socket import connected

_RETRY = 30
_CHECKS_DOWN = 10
log = logging.getLogger("sayso")


def _apps(desk: LocalDesk) -> dict[str, Slack]:
    usable = slack_clicks.channels(desk.scratch())
    return {_app(channel): channel for channel in usable if channel.app_token_env}


def _app(channel: Slack) -> str:
    return key_of(channel.url, secret(channel.app_token_env or ""))


def listen(desk: LocalDesk, stopping: threading.Event) -> None:
    """Slack allows an app ten connections, and a deployment may have more processes than that."""
    holder = new_token()
    threads: dict[str, threading.Thread] = {}
    while not stopping.is_set():
        for app, channel in _apps(desk).items():
            running = app in threads and threads[app].is_alive()
            if not running and leasing.take(desk, app, holder):
                arguments = (desk, channel, holder, stopping)
                threads[app] = threading.Thread(target=_keep, args=arguments, daemon=True)
                threads[app].start()
        stopping.wait(leasing.RENEWAL)
    for app in threads:
        leasing.release(desk, app, holder)


def _keep(desk: LocalDesk, channel: Slack, holder: str, stopping: threading.Event) -> None:
    app, down = _app(channel), 0
    try:
        with connected(channel, partial(_answer, desk, app)) as is_up:
            while not stopping.is_set() and app in _apps(desk):
                down = 0 if is_up() else down + 1
                if down > _CHECKS_DOWN:
                    raise ConnectionError("The connection was lost.")
                if not leasing.take(desk, app, holder, renewing=True):
                    return
                desk.commit(partial(_note, channel, ""), guess=False)
                stopping.wait(leasing.RENEWAL)
    except Exception as error:
        cause = channel.cause(error)
        log.warning("Slack's Socket Mode is down, so its buttons do nothing. %s", cause)
        with suppress(StoreError):
            desk.commit(partial(_note, channel, cause), guess=False)
        stopping.wait(_RETRY)


def _note(channel: Slack, cause: str, work: Work) -> None:
    key = outbox.socket_fault_key(channel.app_token_env)
    if (work.unit.get(key, str) or "") != cause:
        work.unit.put(key, cause)


def _answer(desk: LocalDesk, app: str, payload: Any) -> dict[str, Any] | None:
    try:
        return slack_clicks.answer(desk, payload, lambda channel: _app(channel) == app)
    except StoreError:
        raise  # With no acknowledgement, Slack tells the person that it failed.
    except SaysoError as error:
        log.warning("A click in Slack decided nothing. %s", error)
        return None
