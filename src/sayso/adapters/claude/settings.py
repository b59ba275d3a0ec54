"""The hooks in Claude Code's settings."""

import json
import math
import re
from pathlib import Path
from typing import Any

from sayso.adapters.claude.terms import BEFORE, EVENTS, HOST_MARGIN, ROUTE
from sayso.core.api import API
from sayso.core.errors import UsageError

Hooks = dict[str, list[dict[str, Any]]]
# A line that goes on to other commands is the user's own.
_PROGRAM = r"(?:\S*/)?sayso|'[^']*/sayso'|(?:\S+|'[^']*') -m sayso"
_COMMAND = re.compile(rf"(?:{_PROGRAM}) hook(?: [^;&|\n]*)?(?:\|\| exit 2)?")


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


def read(path: Path) -> dict[str, Any]:
    """The settings without sayso's hooks. A file that is not understood is never rewritten."""
    try:
        settings = json.loads(path.read_bytes().strip() or b"{}") if path.exists() else {}
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} cannot be read, so it was left as it is: {error}") from None
    try:
        for name, groups in list(settings.get("hooks", {}).items()):
            if kept := [other for group in groups for other in _others(group)]:
                settings["hooks"][name] = kept
            elif groups:
                del settings["hooks"][name]
    except (AttributeError, TypeError):
        raise UsageError(
            f"{path} is not laid out as settings are, so it was left as it is."
        ) from None
    return dict(settings)


def with_hooks(settings: dict[str, Any], hooks: Hooks) -> dict[str, Any]:
    others = settings.get("hooks", {})
    both = others | {name: [*(others.get(name) or ()), *own] for name, own in hooks.items()}
    return (
        settings | {"hooks": both} if both else {k: v for k, v in settings.items() if k != "hooks"}
    )


def _others(group: dict[str, Any]) -> list[dict[str, Any]]:
    hooks = group.get("hooks", [])
    kept = [hook for hook in hooks if not _is_own(hook)]
    return [group] if kept == hooks else [group | {"hooks": kept}] if kept else []


def _is_own(hook: dict[str, Any]) -> bool:
    is_routed = hook.get("url", "").partition("?")[0].endswith(API + ROUTE)
    return is_routed or bool(_COMMAND.fullmatch(hook.get("command", "")))
