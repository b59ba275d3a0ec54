"""`sayso hook`. A host blocks a call on exit status 2 alone, so every failure ends that way."""

import argparse
import json
import os
import signal
import sys
import threading
from typing import Any, NoReturn

from sayso.adapters.claude.relay import Relay, Server
from sayso.adapters.claude.terms import GRACE, WAIT, failure_message, is_optional
from sayso.cli import complain
from sayso.cli.waits import waiting_time
from sayso.core.errors import SaysoError, UsageError

BLOCK = 2
_INPUT_LIMIT = 32 * 1024 * 1024


class _Parser(argparse.ArgumentParser):
    """The hook does without click, whose import would slow every tool call."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. `sayso hook --help` lists the options.")


def _parser() -> _Parser:
    parser = _Parser(
        "sayso hook",
        description="Gate Claude Code's tool calls. Reads one hook event from standard input.",
        # Without a width, argparse imports shutil and three compressors to ask for one.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=80),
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
    add("--token-file", metavar="FILE", help="A file that holds the token.")
    one = parser.add_mutually_exclusive_group().add_argument
    one(
        "--install",
        action="store_true",
        help="Add the hooks to your settings. With no URL, also run a server with the preset.",
    )
    one("--uninstall", action="store_true", help="Take the hooks out of your settings.")
    one("--settings", action="store_true", help="Print the hooks for settings.json, and exit.")
    add("--http", action="store_true", help="Set up the host's http hook, which starts no process.")
    add("--file", help="The settings to change. [default: ~/.claude/settings.json]")
    add("--port", type=int, help="For the server of --install. [default: 8420]")
    add("-h", "--help", action="store_true", help="Show this message and exit.")
    return parser


def main(arguments: list[str]) -> int:
    parser = _parser()
    given = parser.parse_args(arguments)
    if given.help:
        parser.print_help()
        return 0
    wait = waiting_time(given.wait)
    if given.token_file:
        given.token = _read_token(given.token_file)
    if given.settings or given.install or given.uninstall:
        from sayso.cli.hook_setup import set_up

        set_up(given, wait)
        return 0
    event: dict[str, Any] = {}

    def fail(cause: str) -> int:
        name = event.get("hook_event_name")
        # After one of these, status 2 would refuse an approved call or end the session.
        complain(cause if is_optional(name) else failure_message(name, cause))
        return 1 if is_optional(name) else BLOCK

    def give_up(cause: str) -> None:
        status = BLOCK
        try:
            status = fail(cause)
        finally:
            os._exit(status)

    # The host lets a call through when a hook times out, so a stuck hook must exit before that.
    watchdog = threading.Timer(wait + GRACE, give_up, ["The hook ran out of time."])
    watchdog.start()
    handler = signal.signal(signal.SIGTERM, lambda *_: give_up("The hook was stopped."))
    try:
        event = _read_event()
        # The event's `cwd` follows each `cd`, and this variable stays where the session began.
        relay = Relay(Server(given.url, given.token), wait, os.environ.get("CLAUDE_PROJECT_DIR"))
        print(json.dumps(relay.answer(event)), flush=True)
    except SaysoError as error:
        return fail(str(error))
    finally:
        watchdog.cancel()
        signal.signal(signal.SIGTERM, handler)
    return 0


def _read_token(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read(4096)
    except OSError as error:
        raise UsageError(f"The token in {path} cannot be read: {error.strerror}.") from None


def _read_event() -> dict[str, Any]:
    if sys.stdin.isatty():
        raise UsageError("Claude Code runs this command. `sayso hook --install` sets it up.")
    data = sys.stdin.buffer.read(_INPUT_LIMIT + 1)
    if len(data) > _INPUT_LIMIT:
        raise UsageError("The hook's input is larger than the limit of 32 MiB.")
    try:
        event = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The hook's input is not a tool event: {error}") from None
    if not isinstance(event, dict):
        raise UsageError("The hook's input is not a tool event: it is no JSON object.")
    return event
