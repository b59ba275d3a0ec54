"""A reviewer's edit, from `NAME=VALUE` options or from prompts."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import DecodeError, json

from sayso.cards import shown_values
from sayso.cli.card import print_fields
from sayso.cli.screen import ask, say
from sayso.core.action import Action, Arguments, Kind
from sayso.core.arguments import changes
from sayso.core.errors import UsageError
from sayso.core.plans import Step, steps_of
from sayso.core.schema_types import types_at
from sayso.core.secrets import MASK
from sayso.core.text import one_line
from sayso.requests.actions import Card
from sayso.review.reviewer import Reviewer

_FITS_A_PROMPT = 60


@dataclass
class Edit:
    arguments: Arguments = field(default_factory=dict)
    steps: dict[int, Arguments] = field(default_factory=dict)
    """For a plan: the changed arguments of each step, counted from 1."""
    strike: Sequence[int] = ()

    def __bool__(self) -> bool:
        return bool(self.arguments or self.steps or self.strike)

    def show(self, action: Action) -> None:
        say()
        _print_changes(action.arguments, self.arguments)
        for number in self.strike:
            say((f"Step {number} is struck: {one_line(_step(action, number).summary)}", "red"))
        for number, changed in self.steps.items():
            say(f"Step {number}:")
            _print_changes(_step(action, number).arguments, changed)

    def approve(
        self, reviewer: Reviewer, id: str, revision: int | None, reason: str | None = None
    ) -> Action:
        if self.steps or self.strike:
            return reviewer.approve_plan(
                id, strike=self.strike, edit=self.steps, reason=reason, revision=revision
            )
        return reviewer.approve(id, self.arguments or None, reason=reason, revision=revision)


def _print_changes(before: Arguments, changed: Arguments) -> None:
    fields = shown_values.fields({**before, **changed}, None, before)
    print_fields([item for item in fields if item.was is not None])


def _step(plan: Action, number: int | str) -> Step:
    if plan.kind is not Kind.PLAN:
        raise UsageError(f"{plan.id} is not a plan, so it has no steps.")
    steps = {str(count): step for count, step in enumerate(steps_of(plan), 1)}
    if str(number) not in steps:
        raise UsageError(
            f"The plan has no step '{one_line(str(number))}': it has 1 to {len(steps)}."
        )
    return steps[str(number)]


def from_options(card: Card, given: Arguments, settings: Sequence[str], strike: list[int]) -> Edit:
    action, edit = card.action, Edit(given, strike=strike)
    if given and (strike or (settings and action.kind is Kind.PLAN)):
        raise UsageError(
            "Edit a plan with --set and --strike, or give all its steps in --arguments."
        )
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise UsageError(f"--set takes NAME=VALUE, not '{one_line(setting, 60)}'.")
        if action.kind is Kind.PLAN:
            number, dot, name = name.partition(".")
            if not dot:
                raise UsageError("For a plan, --set takes STEP.NAME=VALUE, such as 2.amount=200.")
            value = _step_value(_step(action, number), name, text)
            edit.steps.setdefault(int(number), {})[name] = value
        else:
            edit.arguments[name] = _call_value(card, name, text)
    return edit


def _call_value(card: Card, name: str, text: str) -> Any:
    types = types_at(card.tool.schema, [name]).names
    if text == "null" and "null" in types:
        return None
    is_text = isinstance(card.action.arguments.get(name), str) or types - {"null"} == {"string"}
    return text if is_text else json_or_text(text)


def _step_value(step: Step, name: str, text: str) -> Any:
    bound = step.open.get(name)
    examples = [step.arguments.get(name), *((bound.prefix, *(bound.enum or ())) if bound else ())]
    return text if any(isinstance(value, str) for value in examples) else json_or_text(text)


def json_or_text(text: str) -> Any:
    try:
        return json.decode(text)
    except (DecodeError, RecursionError, UnicodeError):
        return text


def from_prompts(card: Card) -> Edit:
    action = card.action
    if action.kind is not Kind.PLAN:
        say(("Type a new value, or press Enter to keep one.", "dim"))
        typed = _retyped(action.arguments).items()
        edited = {name: _call_value(card, name, text) for name, text in typed}
        return Edit(_only_changed(action.arguments, edited))
    edit = Edit(strike=_step_numbers(action, "Steps to strike, such as 2 4 (Enter for none): "))
    for number in _step_numbers(action, "Steps to edit (Enter for none): "):
        step = _step(action, number)
        say((f"Step {number}: type a new value, or press Enter to keep one.", "dim"))
        bounds = {name: str(bound) for name, bound in step.open.items()}
        typed = _retyped({**step.arguments, **bounds}).items()
        edited = {name: _step_value(step, name, text) for name, text in typed}
        if changed := _only_changed(step.arguments, edited):
            edit.steps[number] = changed
    return edit


def _only_changed(before: Arguments, edited: Arguments) -> Arguments:
    return {name: new for name, (_, new) in changes(before, {**before, **edited}).items()}


def _step_numbers(plan: Action, prompt: str) -> list[int]:
    words = ask(prompt).replace(",", " ").split()
    return sorted({int(word) for word in words if _step(plan, word)})


def _retyped(arguments: Arguments) -> dict[str, str]:
    typed = {}
    for name, value in arguments.items():
        if value == MASK:
            continue
        text = value if isinstance(value, str) else json.encode(value).decode()
        if len(text) <= _FITS_A_PROMPT and "\n" not in text:
            if answer := ask(f"  {one_line(name)} [{text}]: "):
                typed[name] = answer
        elif ask(f"  {one_line(name)} is long. Open it in your editor? [y/N] ").lower() == "y":
            typed[name] = _in_editor(text if isinstance(value, str) else json.format(text))
    return typed


def _in_editor(text: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "value.txt")
        file.write_bytes(text.encode())
        try:
            subprocess.run([*shlex.split(editor), str(file)], check=True)
            edited = file.read_bytes().decode()
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            raise UsageError(
                f"The editor failed, so nothing changed. Set EDITOR. {error}"
            ) from None
    # Editors add a final newline.
    return edited if text.endswith("\n") else edited.removesuffix("\n")
