"""`sayso hook`. A host blocks a call on exit status 2 alone, so every failure ends that way."""

import argparse
import math
import os
import signal
import sys
import threading
from typing import NoReturn

from msgspec import DecodeError, json

from sayso.adapters.claude.events import EVENTS, HostEvent, Reply
from sayso.adapters.claude.host import GRACE, HOST_MARGIN, WAIT, Host, failure_message
from sayso.agent.flows import drive
from sayso.cli import complain
from sayso.cli.waits import waiting_time
from sayso.core.errors import SaysoError, UsageError

BLOCK = 2
_INPUT_LIMIT = 64 * 1024 * 1024


class _Parser(argparse.ArgumentParser):
    """The hook does without typer, whose import would slow every tool call."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. `sayso hook --help` lists the options.")


def _parser() -> _Parser:
    parser = _Parser(
        "sayso hook",
        description="Gate Claude Code's tool calls. Reads one hook event from standard input.",
        add_help=False,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--url", help="A sayso server's https://… [default: SAYSO_URL]")
    add("--token", help="An agent's token. [default: SAYSO_TOKEN]")
    add(
        "--wait",
        metavar="TIME",
        default=f"{WAIT:.0f}s",
        help="How long a call is held before the model is told to ask again. Keep it 30s under "
        "the hook's timeout. [default: %(default)s]",
    )
    add("--settings", action="store_true", help="Print the hooks for settings.json, and exit.")
    add("-h", "--help", action="store_true", help="Show this message and exit.")
    return parser


def main(arguments: list[str]) -> int:
    parser = _parser()
    given = parser.parse_args(arguments)
    if given.help:
        parser.print_help()
        return 0
    wait = waiting_time(given.wait)
    if given.settings:
        print(json.format(json.encode(_settings(given.url, given.wait, wait))).decode())
        complain("Settings are often shared, so they hold no token. Set SAYSO_TOKEN for the host.")
        return 0
    event: HostEvent | None = None

    def complain_of(cause: str) -> None:
        complain(failure_message(event and event.hook_event_name, cause))

    def give_up(cause: str) -> None:
        try:
            complain_of(cause)
        finally:
            os._exit(BLOCK)

    # The host lets a call through when a hook times out, so a stuck hook must exit before that.
    watchdog = threading.Timer(wait + GRACE, give_up, ["The hook ran out of time."])
    watchdog.start()
    handler = signal.signal(signal.SIGTERM, lambda *_: give_up("The hook was stopped."))
    try:
        event = _read_event()
        # The event's `cwd` follows each `cd`, and this variable stays where the session began.
        host = Host(given.url, given.token, wait, os.environ.get("CLAUDE_PROJECT_DIR"))
        reply = drive(host.answer(event))
        sys.stdout.buffer.write(json.encode(reply) + b"\n")
        sys.stdout.flush()
    except SaysoError as error:
        complain_of(str(error))
        return BLOCK
    finally:
        watchdog.cancel()
        signal.signal(signal.SIGTERM, handler)
    return 0


def _read_event() -> HostEvent:
    if sys.stdin.isatty():
        raise UsageError("Claude Code runs this command. `sayso hook --settings` shows how.")
    data = sys.stdin.buffer.read(_INPUT_LIMIT + 1)
    if len(data) > _INPUT_LIMIT:
        raise UsageError("The hook's input is larger than the limit of 64 MiB.")
    try:
        return json.decode(data, type=HostEvent)
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"The hook's input is not a tool event: {error}") from None


def _settings(url: str | None, wait: str, seconds: float) -> Reply:
    from sayso.agent.console_notices import command

    line = command("hook", *(("--url", url) if url else ()), "--wait", wait)
    after = {"type": "command", "command": line, "timeout": math.ceil(seconds) + HOST_MARGIN}
    # A hook that is missing, killed or frozen cannot exit 2 itself, so the host is told to block.
    before = {**after, "command": f"{line} || exit {BLOCK}", "onFailure": "block"}
    return {
        "hooks": {name: [{"hooks": [before if name == "PreToolUse" else after]}] for name in EVENTS}
    }
