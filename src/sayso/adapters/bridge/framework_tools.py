"""A framework's tools as the gate knows them. One that nobody classified needs approval."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import json
from msgspec.structs import replace

from sayso.adapters import server_names
from sayso.adapters.reasoning_fields import ReasoningFields
from sayso.agent.tool import Tool, ToolOptions, one_or_more, storable_name, usable_name
from sayso.core import arguments
from sayso.core.conversation import ChatMessage, field
from sayso.core.errors import UsageError
from sayso.core.ids import key_of
from sayso.core.risk import Risk, Tier
from sayso.core.text import not_one_of, suggestion
from sayso.core.tools import Runner

log = logging.getLogger("sayso")
Classification = str | Risk | ToolOptions
"""A tier, "read_only", a `Risk`, or the options of `gate.tool`."""
_FROM_THE_FRAMEWORK = {"name", "schema", "description"}


class Origin(NamedTuple):
    """The MCP server that a tool comes from."""

    key: str
    name: str


@dataclass(frozen=True, slots=True)
class FrameworkTool:
    tool: Tool
    """It has a function only if `gate.tool` decorated one."""
    fields: ReasoningFields
    secret_of: Callable[[str], tuple[str, ...]]
    """The secret arguments that its agent's rules give a tool of any name."""
    resumable: bool = False
    """It has no effect of its own before it suspends the run, so it may be entered again."""
    delegates: bool = False
    """Its framework made it to run a sub-agent, and it does nothing else."""


class FrameworkTools:
    def __init__(
        self,
        tools: Mapping[str, Classification],
        ungated: Collection[str],
        resumable: Collection[str],
        *,
        reasoning: bool,
        confidence: bool,
    ) -> None:
        if not isinstance(tools, Mapping):
            raise UsageError("`tools` maps names to their rules, as in {'search': 'read_only'}.")
        # The exact name wins, then the longest glob, as in a policy file.
        self._rules = {name: _options(name, tools[name]) for name in sorted(tools, key=len)[::-1]}
        self.has_secrets = any(options.get("secret") for options in self._rules.values())
        self._ungated = set(one_or_more(ungated))
        self._resumable = one_or_more(resumable)
        if not all(isinstance(name, str) for name in self._resumable):
            raise UsageError("`resumable` takes the names of tools, as in ['ask_billing'].")
        self._asks_for = {"reasoning": reasoning, "confidence": confidence}
        self._unmatched = set(self._rules)
        self._entry = lru_cache(4096)(self._describe)

    def entry(
        self,
        name: str,
        description: str | None,
        schema: Mapping[str, Any],
        *,
        function: object = None,
        delegates: bool = False,
        origin: Origin | None = None,
        optional: tuple[str, ...] = (),
    ) -> FrameworkTool:
        """`delegates` says that the tool only runs a sub-agent. `origin` names its MCP server.

        `optional` are arguments that the function can do without, though the model is told not to.
        """
        return self._entry(
            name,
            description or "",
            json.encode(schema),
            Tool.of(function),
            delegates,
            origin,
            optional,
        )

    def _describe(
        self,
        name: str,
        description: str,
        encoded: bytes,
        decorated: Tool | None,
        delegates: bool,
        origin: Origin | None,
        optional: tuple[str, ...],
    ) -> FrameworkTool:
        schema = json.decode(encoded)
        if decorated and name in self._rules:
            raise UsageError(f"{name} has its rules in `@gate.tool`, so leave it out of `tools`.")
        delegating = ToolOptions(tier=Tier.AUTO, judge=False)
        options = self._options_of(name) or (delegating if delegates else {})
        taken = schema
        if optional and "required" in schema:
            # A call that an earlier release proposed may lack one.
            taken = schema | {"required": [n for n in schema["required"] if n not in optional]}
            fields = schema["properties"]
            taken["properties"] = fields | {n: {"default": None} | fields[n] for n in optional}
        described = ToolOptions(name=usable_name(name), description=description, schema=taken)
        tool = decorated or Tool(None, Runner.CALLER, **(options | described))
        if origin:
            tool.spec = replace(tool.spec, origin=origin.key, server=origin.name)
        resumable = delegates or any(fnmatchcase(name, glob) for glob in self._resumable)
        asked = ReasoningFields(schema, **self._asks_for)
        return FrameworkTool(tool, asked, self._secret_of, resumable, delegates)

    def refusing(self, name: str, cause: str) -> FrameworkTool:
        """Stands in for a call that cannot run, so that the log and the turn know of it."""
        secret = self._secret_of(name)
        tool = Tool(
            None, Runner.CALLER, name=storable_name(name), secret=secret, check=lambda: cause
        )
        return FrameworkTool(tool, ReasoningFields({}, **self._asks_for), self._secret_of)

    def _options_of(self, name: str) -> ToolOptions:
        if name in self._rules:
            return self._rules[name]
        matching = (options for glob, options in self._rules.items() if fnmatchcase(name, glob))
        return next(matching, ToolOptions())

    def _secret_of(self, name: str) -> tuple[str, ...]:
        return one_or_more(self._options_of(name).get("secret", ()))

    def secrets_in(self, conversation: Sequence[ChatMessage]) -> list[Any]:
        """The values that the conversation's calls gave for secret arguments."""
        if not self.has_secrets:
            return []
        values: list[Any] = []
        for call in (call for message in conversation for call in message.calls):
            if secret := self._secret_of(call.name):
                try:
                    given = arguments.parse(call.arguments)
                    values += [given.get(name) for name in secret]
                except arguments.BadArguments:
                    values.append(call.arguments)
        return values

    def notice_misspellings(self, offered: Collection[str]) -> None:
        """A rule under a misspelt name would silently not hold."""
        for name in self._unmatched.copy():
            if any(fnmatchcase(tool, name) for tool in offered):
                self._unmatched.discard(name)
            elif hint := suggestion(name, set(offered) - self._rules.keys()):
                self._unmatched.discard(name)
                log.warning("`tools` has a rule for '%s', but the agent has none.%s", name, hint)

    def refuse_ungated(self, names: Iterable[str]) -> None:
        """Hosted tools run where no hook can stop them, so the application has to allow each."""
        if found := sorted(set(names) - self._ungated):
            raise UsageError(
                f"sayso cannot intercept {', '.join(found)}. Replace each with a function tool, "
                f"or let it run with no approval and no record: ungated={found}."
            )


def _options(name: str, given: Classification) -> ToolOptions:
    options: ToolOptions
    if isinstance(given, Risk):
        options = {"risk": given}
    elif isinstance(given, Mapping):
        options = ToolOptions(**given)
    elif given == "read_only":
        options = {"read_only": True}
    elif given in list(Tier):
        options = {"tier": given}
    else:
        raise UsageError(f"{name}: {not_one_of('rule', given, ['read_only', *Tier])}")
    for option in _FROM_THE_FRAMEWORK & options.keys():
        raise UsageError(f"{name}: `{option}` can be given only to `@gate.tool`.")
    # Making a tool checks the options, so a mistake shows at set-up and not at the first call.
    Tool(None, Runner.CALLER, **(options | ToolOptions(name=name)))
    return options


def origin_of(connection: object, otherwise: object, name: object = None) -> Origin:
    """A key made from how a server is reached, so that every process finds the same one.

    Two MCP servers may each have a `delete`, and a grant for one must not cover the other.
    `otherwise` stands for a server that has neither a URL nor a command, as one in process.
    `name` is what the application calls the server, if it has named it.
    """
    known = name if isinstance(name, str) else None
    if url := field(connection, "url"):
        return Origin(key_of(str(url))[:12], known or server_names.of_url(str(url)))
    if command := field(connection, "command"):
        # One command is two servers when a variable points it at staging or at production.
        given = field(connection, "env") or {}
        settings = sorted(item for item in given.items() if os.environ.get(item[0]) != item[1])
        words = [str(command), *map(str, field(connection, "args") or ())]
        key = key_of(*words, str(field(connection, "cwd")), repr(settings))[:12]
        return Origin(key, known or server_names.of_command(server_names.without_values(words)))
    return Origin(key_of(str(otherwise))[:12], known or "in the agent's process")
