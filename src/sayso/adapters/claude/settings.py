"""The hooks in Claude Code's settings."""

import math
from typing import Any

from sayso.adapters.claude.terms import BEFORE, EVENTS, HOST_MARGIN, ROUTE
from sayso.core.api import API

Hooks = dict[str, list[dict[str, Any]]]


def command_hooks(line: str, wait: float) -> Hooks:
    # A hook that is missing cannot exit 2 itself, and an older host knows no `onFailure`.
    return _hooks({"type": "command", "command": line}, wait, command=f"{line} || exit 2")


def http_hooks(url: str, wait: float, token: str = "$SAYSO_TOKEN") -> Hooks:
    hook = {
        "type": "http",
        "url": f"{url}{API}{ROUTE}?wait={wait:.15g}",
        "headers": {"Authorization": f"Bearer {token}"},
        "allowedEnvVars": ["SAYSO_TOKEN"],
    }
    return _hooks(hook, wait)


def _hooks(hook: dict[str, Any], wait: float, **more: str) -> Hooks:
    after = hook | {"timeout": math.ceil(wait) + HOST_MARGIN}
    # Without `onFailure`, a hook that fails or is late counts as having no objection.
    before = after | more | {"onFailure": "block"}
    return {name: [{"hooks": [before if name == BEFORE else after]}] for name in EVENTS}
