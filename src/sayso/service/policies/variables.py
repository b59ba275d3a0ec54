"""Which environment variables a policy that comes through the API may name.

A channel sends its variable's value to an address that the policy gives. Without a limit, an
admin's token could read anything in the server's environment.
"""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from sayso.policy.lines import Path
from sayso.policy.model import Policy
from sayso.policy.shapes import Mistake

ALLOWED = "SAYSO_ALLOW_ENV"


def not_allowed(policy: Policy, in_force: Sequence[Policy]) -> Iterator[Mistake]:
    """A table that is in force already may stay as it is, so that other parts can be changed."""
    patterns = os.environ.get(ALLOWED, "").replace(",", " ").split()
    accepted = [table for earlier in in_force for _, table, _ in _uses(earlier)]
    for path, table, variable in _uses(policy):
        # No pattern reaches sayso's own variables, which hold its key and its database's password.
        is_matched = not variable.startswith("SAYSO_") and any(
            fnmatchcase(variable, pattern) for pattern in patterns
        )
        if not (is_matched or variable in patterns or table in accepted):
            cause = f"A policy sent to a server may name only the variables in its {ALLOWED}."
            yield path, f"{cause} Add {variable[:80]} there, or give the file to `sayso serve`."


def _uses(policy: Policy) -> Iterator[tuple[Path, Any, str]]:
    """Each variable, with its place and the table that says where its value goes."""
    if policy.channels:
        from sayso.notify.channel_checks import variables

        for name, table in policy.channels.items():
            for key, variable in variables(name, table).items():
                yield ("channels", name, key), table, variable
    for name, queue in policy.queues.items():
        if queue.on_call:
            yield ("queues", name, "on_call", "token_env"), queue.on_call, queue.on_call.token_env
    if policy.judge and policy.judge.key_env:
        yield ("judge", "key_env"), (policy.judge.url, policy.judge.key_env), policy.judge.key_env
