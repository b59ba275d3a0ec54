"""Mistakes in a well-formed policy that the file alone shows."""

import math
import re
from collections.abc import Iterator

from sayso.core.durations import seconds, spoken
from sayso.core.errors import UsageError
from sayso.core.ids import checked_name
from sayso.core.parts import ALLOWED_COMMAND
from sayso.core.text import one_line, suggestion
from sayso.core.tools import denials
from sayso.policy import references
from sayso.policy.conditions import check_relaxing, check_tightening
from sayso.policy.lines import Path
from sayso.policy.model import (
    EVERYONE,
    GROUP,
    MAIL_ADDRESS,
    SLACK_ID,
    Budget,
    Judge,
    Length,
    Policy,
    Queue,
    ToolRule,
    is_file_name,
)
from sayso.policy.rulebook import DECISION_TIMEOUT
from sayso.policy.shapes import Mistake

_ARGUMENT = r"[^.\s]+(\.[^.\s]+)*"
_LONGEST_JUDGE_TIMEOUT = 600
_CONTACTS = {
    "email": (MAIL_ADDRESS, "one plain address, such as billing@example.com"),
    "slack": (SLACK_ID, 'a member id such as "U0123ABCD", from the profile in Slack'),
}


def mistakes(policy: Policy) -> Iterator[Mistake]:
    yield from _lengths(policy.settings, ("settings",), "timeout", "stale_after", "retention")
    address = policy.settings.inbox_url
    if address is not None and not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", address):
        yield ("settings", "inbox_url"), "`inbox_url` must be an address such as https://host/path."
    for table in ("tools", "queues", "people", "channels", "budgets"):
        for name in getattr(policy, table):
            yield from _name(name, (table, name), f"name in [{table}]")
    for name, rule in policy.tools.items():
        yield from _tool(policy, rule, ("tools", name))
    for name, queue in policy.queues.items():
        yield from _queue(policy, queue, ("queues", name))
    for name, budget in policy.budgets.items():
        yield from _budget(budget, ("budgets", name))
    for name, program in policy.programs.items():
        from sayso.policy.shell import programs

        for key, fault in programs.mistakes(name, program):
            yield ("programs", name, key), fault
    yield from _people(policy)
    if policy.judge:
        yield from _judge(policy.judge)
    for place, name in guidance_files(policy):
        if name not in policy.documents:
            yield place, f"`guidance` names the file {name}, whose text [documents] lacks."
        elif not policy.documents[name].strip():
            yield place, f"The guidance file {name} is empty."


def guidance_files(policy: Policy) -> Iterator[tuple[Path, str]]:
    given: dict[Path, str | None] = {("settings",): policy.settings.guidance}
    given |= {("tools", name): rule.guidance for name, rule in policy.tools.items()}
    for path, guidance in given.items():
        if guidance and is_file_name(guidance):
            yield (*path, "guidance"), guidance


def conditions_of(rule: ToolRule, path: Path) -> Iterator[tuple[Path, str]]:
    for key in ("auto_if", "human_only_if"):
        if (condition := getattr(rule, key)) is not None:
            yield (*path, key), condition
    for index, denial in enumerate(denials(rule.deny_if)):
        yield (*path, "deny_if", index, "if"), denial.condition
    for index, route in enumerate(rule.route or ()):
        yield (*path, "route", index, "if"), route.condition


def _tool(policy: Policy, rule: ToolRule, path: Path) -> Iterator[Mistake]:
    yield from _lengths(rule, path, "timeout")
    for index, command in enumerate(rule.routine_commands or ()):
        if not ALLOWED_COMMAND.fullmatch(command):
            wanted = 'plain words, with at most a last *, such as "pytest *"'
            yield (*path, "routine_commands", index), f"A routine command must be {wanted}."
    for place, condition in conditions_of(rule, path):
        try:
            (check_relaxing if place[-1] == "auto_if" else check_tightening)(condition)
        except UsageError as error:
            hint = " It has a no-break space: type a plain one." if "\u00a0" in condition else ""
            yield place, f"{error}{hint}"


def _queue(policy: Policy, queue: Queue, path: Path) -> Iterator[Mistake]:
    yield from _lengths(queue, path, "timeout", "hold_after")
    people = references.people_of(queue, path)
    for place, name in people:
        if name == EVERYONE and place[2] == "reviewers":
            continue
        if name.strip() in ("", EVERYONE, GROUP) or (
            name.startswith(GROUP) and place[2] == "owner"
        ):
            yield place, f"`{place[2]}` must name a person."
        else:
            yield from _name(name, place, "reviewer's name")
    approvers = len({name.casefold() for _, name in people}) + bool(queue.on_call)
    is_open = any(name == EVERYONE or name.startswith(GROUP) for _, name in people)
    if queue.approvals > approvers and not is_open:
        yield (
            (*path, "approvals"),
            f"The queue needs {queue.approvals} approvals, and only {approvers} can approve. "
            "Add `reviewers`.",
        )
    yield from _escalations(policy, queue, path)


def _escalations(policy: Policy, queue: Queue, path: Path) -> Iterator[Mistake]:
    deadline = _read(queue.timeout or policy.settings.timeout or DECISION_TIMEOUT)
    previous = 0.0
    for index, step in enumerate(queue.escalate):
        place = (*path, "escalate", index)
        yield from _lengths(step, place, "after")
        if (after := _read(step.after)) is None:
            continue
        late = f"The escalation after {spoken(after)}"
        if deadline is not None and after >= deadline:
            yield (
                (*place, "after"),
                f"{late} would never happen: the deadline is {spoken(deadline)}. "
                "Make it sooner, or raise the queue's `timeout`.",
            )
        elif after <= previous:
            yield (
                (*place, "after"),
                f"{late} must be later than the one before it, at {spoken(previous)}. "
                "Each `after` counts from when the wait began.",
            )
        previous = after


def _budget(budget: Budget, path: Path) -> Iterator[Mistake]:
    yield from _lengths(budget, path, "window")
    if not budget.tools:
        yield (*path, "tools"), "`tools` must name at least one tool."
    if not math.isfinite(budget.limit):
        yield (*path, "limit"), "`limit` must be a finite number."
    if budget.sum is not None and not re.fullmatch(_ARGUMENT, budget.sum):
        yield (*path, "sum"), '`sum` must name one argument, such as "amount".'
    if budget.per is not None and not re.fullmatch(rf"run|agent|args\.{_ARGUMENT}", budget.per):
        per = one_line(budget.per, 60)
        hint = suggestion(per, ("run", "agent", f"args.{per.rpartition('.')[2]}"))
        yield (*path, "per"), f'`per` must be "run", "agent" or "args.NAME", not "{per}".{hint}'


def _judge(judge: Judge) -> Iterator[Mistake]:
    path = ("judge",)
    yield from _lengths(judge, path, "timeout")
    if (_read(judge.timeout) or 0) > _LONGEST_JUDGE_TIMEOUT:
        yield (*path, "timeout"), "`timeout` can be up to 10m."
    base = re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[!-~]*)?", judge.url)
    if not base or re.search(r"[?#]|/chat/completions/?$", judge.url):
        yield (
            (*path, "url"),
            "`url` must be the base of an API, such as https://api.openai.com/v1, with no "
            "/chat/completions, query or password.",
        )
    if not judge.model.strip() or not judge.model.isprintable():
        yield (*path, "model"), "`model` must name a model."
    if judge.key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", judge.key_env):
        # It may be the key itself, so it is not quoted.
        yield (
            (*path, "key_env"),
            "`key_env` must name an environment variable in capitals, such as OPENAI_API_KEY.",
        )
    for name in sorted({"model", "messages", "stream"} & judge.options.keys()):
        yield (*path, "options", name), f"`options` cannot set `{name}`."


def _people(policy: Policy) -> Iterator[Mistake]:
    for name, person in policy.people.items():
        # Slack refuses a whole message that mentions a malformed id.
        for key, (pattern, wanted) in _CONTACTS.items():
            if (given := getattr(person, key)) is not None and not re.fullmatch(pattern, given):
                yield ("people", name, key), f"`{key}` must be {wanted}."
    # An id that two people share would let one decide as the other.
    for key in ("slack", "pagerduty"):
        holders: dict[str, str] = {}
        for name, person in policy.people.items():
            if (id := getattr(person, key)) and holders.setdefault(id, name) != name:
                yield ("people", name, key), f"This `{key}` id is also given to {holders[id]}."


def _name(name: str, path: Path, what: str) -> Iterator[Mistake]:
    try:
        checked_name(what, name)
    except UsageError as error:
        yield path, f"{error}."


def _lengths(section: object, path: Path, *keys: str) -> Iterator[Mistake]:
    for key in keys:
        try:
            if (length := getattr(section, key)) is not None:
                seconds(length)
        except UsageError as error:
            yield (*path, key), f"{error}."


def _read(length: Length) -> float | None:
    try:
        return seconds(length)
    except UsageError:
        return None
