"""`sayso work`."""

import logging
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from sayso.cli import complain, options
from sayso.cli.gates import load_gate
from sayso.cli.parameters import Argument, Option
from sayso.cli.screen import say
from sayso.connect import is_server
from sayso.core.errors import SaysoError
from sayso.requests.protocol import Service

_INTERRUPTED = 130


def work(
    target: Annotated[
        str, Argument(metavar="MODULE:GATE", help="Such as app:gate or /path/app.py:gate.")
    ],
    once: Annotated[bool, Option("--once", help="Do what is ready, then exit.")] = False,
    concurrency: Annotated[int, Option(min=1, metavar="N", help="Calls at once.")] = 8,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Run an agent's approved calls whose caller has gone, and wake its suspended runs.

    On a database it also fires deadlines and delivers notifications. Ctrl-C or SIGTERM lets
    running calls finish; a second one exits at once, and leaves them `unknown`.
    """
    gate = load_gate(target, url, token)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("sayso").setLevel(logging.INFO)
    service, worker = gate.service, gate.worker(concurrency=concurrency)
    stop_on_sigterm()
    # Tools run off the main thread, so that a signal never interrupts one.
    with ThreadPoolExecutor(1) as pool:
        try:
            _warn_of_secrets(gate.url)
            if once:
                done = pool.submit(worker.drain).result()
                _run_background_once(service)
                return say(f"Did {done} job(s) for {gate.name}.")
            service.start_background()
            worker.start()
            say(f"Working for {gate.name} on {service.url}. Ctrl-C stops.")
            while worker.running:
                time.sleep(1)
            raise SaysoError("The worker stopped after the error above.")
        except KeyboardInterrupt:
            _on_signals(lambda *_: os._exit(_INTERRUPTED))
            say("Stopping, once running calls have finished.")
            worker.stop()
    return gate.close()


def _run_background_once(service: Service) -> None:
    if not is_server(service.url):
        from sayso.service.background import run_once
        from sayso.service.local import LocalService

        assert isinstance(service, LocalService)
        run_once(service)


def _warn_of_secrets(url: str) -> None:
    if not is_server(url):
        from sayso.service.policies.versions import missing_secrets

        for line in missing_secrets(options.operator(url, None)):
            complain(f"{line} Another process has to do that work.")


def stop_on_sigterm() -> None:
    """Make SIGTERM act as Ctrl-C does. SIGINT is set too, since a background job ignores it."""
    _on_signals(signal.default_int_handler)


def _on_signals(handler: Callable[..., Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
