"""`sayso hook --settings`."""

import json
from argparse import Namespace

from sayso.adapters.claude import settings
from sayso.agent.console_notices import command
from sayso.cli import complain
from sayso.connect import is_server, resolve
from sayso.core.errors import UsageError


def print_settings(given: Namespace, wait: float) -> None:
    if not given.http:
        options = ("--url", given.url) if given.url else ()
        hooks = settings.command_hooks(command("hook", *options, "--wait", given.wait), wait)
    elif is_server(url := resolve(given.url)):
        hooks = settings.http_hooks(url, wait)
    else:
        raise UsageError("--http needs a sayso server: give its http(s):// URL, or set SAYSO_URL.")
    print(json.dumps({"hooks": hooks}, indent=2))
    complain("Settings are often shared, so they hold no token. Set SAYSO_TOKEN for the host.")
