"""A tool as its agent's process knows it: the spec, and the Python that the service never sees."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any, TypedDict, Unpack, get_args

from msgspec import ValidationError, convert
from msgspec.structs import replace

from sayso.agent.flows import Flow, invoke
from sayso.agent.hooks import Hook
from sayso.agent.previews import Previewer, Stager
from sayso.agent.signature import BaseContext, Signature
from sayso.agent.spellings import altered, means_the_same, with_shown_values, with_written_decimals
from sayso.agent.validators import Reading, SchemaValidator, SignatureValidator, Validator
from sayso.core import arguments, as_sent, defaults, sentence
from sayso.core.action import Action, Arguments, Marks
from sayso.core.arguments import BadArguments, Misfit
from sayso.core.durations import Duration, seconds
from sayso.core.errors import ToolError, UsageError
from sayso.core.ids import checked_name, key_of
from sayso.core.reasons import Findings
from sayso.core.risk import Risk, Tier
from sayso.core.schema_types import properties
from sayso.core.secret_arguments import SecretNames
from sayso.core.status import Code
from sayso.core.text import not_one_of, one_line, suggestion
from sayso.core.tools import Approver, Denial, Runner, ToolSpec, denials

Condition = str | Callable[..., Any]
Caller = Callable[[Reading, Any], Any]
"""Runs a tool, given the reading of its arguments and its `ToolContext`."""
NOTHING_FOUND = Findings()


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    schema: dict[str, Any]
    tier: Tier | str | None
    risk: Risk | None
    read_only: bool
    idempotent: bool
    judge: bool
    summary: str | Callable[..., Any] | None
    preview: Callable[..., Any] | None
    auto_if: Condition | None
    human_only_if: Condition | None
    deny_if: Condition | Sequence[Mapping[str, str]] | None
    hidden: bool
    approver: Approver | None
    queue: str | None
    timeout: Duration | None
    on_timeout: str | None
    secret: str | Iterable[str]
    check: Callable[..., Any] | None
    shadow: Callable[..., Any] | None


class Tool:
    """A tool with no function can still be proposed. A process that has the function runs it.

    The function gets what was sent. Only with `sends_defaults` does it get a `schema`'s defaults.
    """

    def __init__(
        self,
        function: Callable[..., Any] | None,
        runner: Runner = Runner.WORKER,
        sends_defaults: bool = False,
        /,
        **options: Unpack[ToolOptions],
    ) -> None:
        for option in options.keys() - ToolOptions.__annotations__.keys():
            hint = suggestion(option, ToolOptions.__annotations__)
            raise UsageError(f"A tool has no option '{option}'.{hint}")
        self.signature = Signature(function) if function else None
        self.call: Caller | None = self._call_function if function else None
        self.is_async = _is_async(function)
        name = options.get("name") or (self.signature.name if self.signature else "")
        self.name = checked_name("tool name", name)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError(f"{name} is a generator, whose body would run outside the gate.")
        first = self.signature.named[:1] if self.signature else []
        if first and first[0].name in ("self", "cls") and first[0].annotation is first[0].empty:
            raise UsageError(
                f"{name} is a method, whose object another process would lack. "
                f"Register it bound: gate.tool(service.{name})."
            )
        schema = options.get("schema")
        self.validator: Validator = (
            SignatureValidator(self.signature)
            if self.signature and schema is None
            else SchemaValidator(schema or {"type": "object"}, sends_defaults=sends_defaults)
        )
        known = properties(self.validator.schema)
        given: dict[str, Any] = dict(options)
        self._hooks = {
            what: Hook(what, hook, known)
            for what in ("deny_if", "check", "human_only_if", "auto_if")
            if (hook := given.get(what)) is not None
            and (what == "check" or not isinstance(hook, str))
            and (what != "deny_if" or callable(hook))
        }
        summary, preview, shadow = given.get("summary"), given.get("preview"), given.get("shadow")
        if preview is not None and shadow is not None:
            raise UsageError(f"{name}: `shadow` makes the preview. Return `Staged(facts=…)` there.")
        self.summarize = (
            None if isinstance(summary, str | None) else Hook("summary", summary, known)
        )
        self.previewer = None if preview is None else Previewer(preview, known)
        self.stager = None if shadow is None else Stager(shadow, known)
        looking = self.previewer or self.stager
        hooks = [*self._hooks.values(), self.summarize, *(looking.hooks if looking else ())]
        # A stager's `discard` is always given the context.
        self.takes_context = bool(self.stager or (self.signature and self.signature.context))
        self.takes_context |= any(hook and hook.takes_context for hook in hooks)
        if any(hook and hook.framework_parameters for hook in hooks):
            runner = Runner.CALLER  # A worker has no framework's context to give.
        self.spec = self._describe(runner, options)

    def _describe(self, runner: Runner, options: ToolOptions) -> ToolSpec:
        tier, risk, secret = options.get("tier"), options.get("risk"), options.get("secret", ())
        if tier is not None and tier not in list(Tier):
            raise UsageError(f"{self.name}: {not_one_of('tier', tier, Tier)}")
        if (approver := options.get("approver")) not in (None, *get_args(Approver)):
            raise UsageError(f"{self.name}: {not_one_of('approver', approver, get_args(Approver))}")
        if risk is not None and not isinstance(risk, Risk):
            raise UsageError(f"{self.name}: `risk` takes a Risk, such as Risk({risk!r}).")
        for flag in ("read_only", "idempotent", "judge", "hidden"):
            if type(options.get(flag, False)) is not bool:
                raise UsageError(f"{self.name}: `{flag}` takes True or False.")
        secret = (*one_or_more(secret), *self.validator.secret)
        self._require_arguments("secret", secret)
        template = summary if isinstance(summary := options.get("summary"), str) else None
        self._require_arguments("summary", sentence.fields(template or ""))
        auto_if, human_only_if = options.get("auto_if"), options.get("human_only_if")
        if isinstance(auto_if, str):
            from sayso.policy.conditions import check_relaxing

            check_relaxing(auto_if)
        if isinstance(human_only_if, str):
            from sayso.policy.conditions import check_tightening

            check_tightening(human_only_if)
        queue, timeout = options.get("queue"), options.get("timeout")
        doc = inspect.getdoc(self.signature.original) if self.signature else None
        return ToolSpec(
            name=self.name,
            description=options.get("description") or doc or "",
            schema=_without_defaults(self.validator.schema, secret),
            tier=None if tier is None else Tier(tier),
            risk=risk,
            read_only=options.get("read_only", False),
            idempotent=options.get("idempotent", False),
            summary=template,
            auto_if=auto_if if isinstance(auto_if, str) else None,
            human_only_if=human_only_if if isinstance(human_only_if, str) else None,
            deny_if=self._denials(options.get("deny_if")),
            hidden=options.get("hidden", False),
            approver=approver,
            queue=None if queue is None else checked_name("queue name", queue),
            timeout=None if timeout is None else seconds(timeout),
            on_timeout=options.get("on_timeout"),
            secret=tuple(dict.fromkeys(secret)),
            shadow=self.stager is not None,
            judge=options.get("judge", True),
            runner=runner,
            omissions=self.validator.omissions,
        )

    def _denials(self, given: object) -> tuple[Denial, ...]:
        if given is None or callable(given):
            return ()
        from sayso.policy.conditions import check_tightening

        try:
            found = denials(convert(given, str | tuple[Denial, ...]))
        except ValidationError as error:
            raise UsageError(
                f"{self.name}: `deny_if` takes a condition, a function, or a list of "
                f"{{'if': CONDITION, 'reason': TEXT}}. {error}."
            ) from None
        for denial in found:
            check_tightening(denial.condition)
        return found

    def _require_arguments(self, what: str, names: Iterable[str]) -> None:
        schema = self.validator.schema
        if isinstance(schema.get("properties"), dict) and not schema.get("additionalProperties"):
            for name in set(names) - set(schema["properties"]):
                raise UsageError(
                    f"{self.name}: `{what}` names '{name}', which is not one of its arguments."
                    f"{suggestion(name, schema['properties'])}"
                )

    @staticmethod
    def of(function: object) -> "Tool | None":
        """The tool behind a function that `gate.tool` returned."""
        tool = getattr(function, "__sayso_tool__", None)
        return tool if isinstance(tool, Tool) else None

    def _call_function(self, reading: Reading, context: BaseContext) -> Any:
        assert self.signature
        return self.signature.call(reading.passed, context)

    def bound_to(self, call: Caller | None, validator: Validator | None = None) -> "Tool":
        """The same tool, run or read in another way, such as a framework's."""
        tool = copy(self)
        tool.call, tool.validator = call, validator or self.validator
        tool.is_async = self.is_async if call == self.call else _is_async(call)
        return tool

    @cached_property
    def callables(self) -> tuple[str, ...]:
        """Which of `deny_if`, `check`, `human_only_if` and `auto_if` are Python."""
        return tuple(self._hooks)

    def read(self, written: Arguments, given: Arguments) -> Reading:
        """Validate new arguments, in the two forms that `parse_twice` gives."""
        try:
            reading = self._validated(given)
            if reading.as_sent and given is not written:
                # Only validation can tell which numerals are decimals.
                exact = arguments.parse(with_written_decimals(written, reading.arguments))
                reading = reading if exact == given else self.validator.read(exact)
            for name in self.signature.bound & reading.arguments.keys() if self.signature else ():
                raise BadArguments(f"{name}: it is set by the application, so leave it out")
            if reading.as_sent and as_sent.only_defaults(reading.as_sent) != reading.as_sent:
                # Another process has to come to the same values.
                self.read_again(reading.sent, reading.arguments, reading.as_sent)
        except BadArguments:
            raise
        except Exception as error:
            raise BadArguments(f"reading them raised {described(error)}") from None
        return reading

    def _validated(self, sent: Arguments) -> Reading:
        """A tool that came with its schema checks its arguments itself, and may be more lenient.

        If none of its Python relies on them, the policy says whether the schema counts.
        """
        try:
            reading = self.validator.read(sent)
        except Misfit as error:
            if self._relies_on_arguments() or self.validator.omissions != "all":
                raise
            return Reading.of_misfit(sent, str(error))
        if (unchecked := reading.findings.unchecked) and self._relies_on_arguments():
            return reading._replace(findings=Findings(doubts=unchecked))
        return reading

    def _relies_on_arguments(self) -> bool:
        hooks = (*self._hooks.values(), self.summarize)
        reads = any(hook and hook.reads_arguments for hook in hooks)
        return bool(reads or self.spec.secret or self.previewer or self.stager)

    def with_new_defaults(
        self, action: Action, shown: Arguments, marks: Marks
    ) -> tuple[Arguments, Marks]:
        """Stored arguments, with the optional ones that the tool has gained since."""
        if action.schema_key == self.spec.schema_key:
            return shown, marks
        return defaults.filled(self.validator.schema, shown, marks)

    def read_again(self, sent: Arguments, shown: Arguments, marks: Marks) -> Reading:
        """The values that were judged as `shown`. A default such as a new id stays as it was."""
        reading = self._validated(sent)
        if reading.arguments != shown and not means_the_same(shown, reading.arguments):
            pinned = with_shown_values(sent, shown, reading.arguments)
            reading = self.validator.read_pinned(sent, pinned, marks)
            if not means_the_same(shown, reading.arguments):
                place = ".".join(altered(shown, reading.arguments))
                raise BadArguments(f"{place:.200}: the tool would use another value than this")
        return reading

    def copied(self, reading: Reading) -> dict[str, Any]:
        """Values for a user's function about the call, so that it cannot alter the tool's."""
        return self.read_again(reading.sent, reading.arguments, reading.as_sent).values

    def run_checks(
        self, reading: Reading, context: BaseContext, masked: Callable[[str], str]
    ) -> Flow[Findings]:
        """Ask the tool's `check` and its Python conditions. One that fails counts as strict."""
        try:
            values = self.copied(reading)
        except Exception as error:
            return Findings(Code.INVALID_ARGUMENTS, masked(words_of(error)))
        found: dict[str, Any] = {}
        for what, hook in self._hooks.items():
            try:
                answer = yield from invoke(partial(hook, values, context))
            except Exception as error:
                if what == "check" and isinstance(error, ToolError):
                    return Findings(Code.CHECK_FAILED, str(error) or "its check refused it")
                fault = f"The tool's `{what}` raised {masked(described(error))}"
            else:
                if what == "check" and (answer is False or isinstance(answer, str)):
                    return Findings(Code.CHECK_FAILED, answer or "its check refused it")
                if what == "deny_if" and (answer is True or (isinstance(answer, str) and answer)):
                    return Findings(Code.DENIED, _DENIED if answer is True else answer)
                if type(answer) is bool or (what == "check" and answer is None):
                    found |= _IF_TRUE[what] if answer else {}
                    continue
                fault = f"The tool's `{what}` gave a {type(answer).__name__}, not True or False."
            name = _FIELD_FOR_FAULT[what]
            found[name] = fault if what == "human_only_if" else (*found.get(name, ()), fault)
        found["doubts"] = (*reading.findings.doubts, *found.get("doubts", ()))
        return replace(reading.findings, **found)


_IF_TRUE: dict[str, dict[str, Any]] = {
    "check": {},
    "auto_if": {"auto": True},
    "human_only_if": {"human_only": "Only a person may do this: the tool's `human_only_if` holds."},
}
_DENIED = "The tool's own rule refuses this call."
_FIELD_FOR_FAULT = {
    "deny_if": "doubts",
    "check": "doubts",
    "auto_if": "notes",
    "human_only_if": "human_only",
}


def _is_async(function: object) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _without_defaults(schema: dict[str, Any], secret: tuple[str, ...]) -> dict[str, Any]:
    """The schema is stored and sent to the model, and a secret's default is a secret."""
    fields = properties(schema)
    bare = {
        name: {key: value for key, value in fields[name].items() if key != "default"}
        for name in secret
        if isinstance(fields.get(name), dict) and fields[name].get("default") is not None
    }
    return {**schema, "properties": {**fields, **bare}} if bare else schema


def secret_names(tools: Mapping[str, Tool]) -> SecretNames:
    return {name: tool.spec.secret for name, tool in tools.items()}


def storable_name(name: object) -> str:
    """For the log of a call to a tool that does not exist, whose name may be anything."""
    return "".join(c for c in one_line(str(name), 120) if c.isprintable()) or "(no name)"


def usable_name(name: str) -> str:
    """For another's tool. An odd name gets a mark of its own, so no other tool's rule fits it."""
    try:
        return checked_name("tool name", name)
    except UsageError:
        return f"{storable_name(name)} #{key_of(ascii(name))[:8]}"


def one_or_more(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {words_of(error)}".removesuffix(": ")


def words_of(error: BaseException) -> str:
    """An exception that cannot print itself must not keep its call from ending."""
    try:
        return str(error)
    except Exception:
        return ""
