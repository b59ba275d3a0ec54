"""A reviewer's edit, from `NAME=VALUE` options or from prompts."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sayso.cards.card import Card
from sayso.cards.contents import field_items
from sayso.cards.editable import Editable, changed
from sayso.cards.shown_values import changed_fields
from sayso.cli.card import print_items
from sayso.cli.screen import ask, say
from sayso.core import as_sent
from sayso.core.action import Action, Arguments, Kind
from sayso.core.errors import EditRefused, UsageError
from sayso.core.plans import Bound, Step, steps_of
from sayso.core.text import one_line
from sayso.review.reviewer import Reviewer

_FITS_A_PROMPT = 60


@dataclass
class TypedEdit:
    arguments: Arguments = field(default_factory=dict)
    steps: dict[int, Arguments] = field(default_factory=dict)
    """In a plan, these are the changed arguments of each step. Steps are counted from 1."""
    strike: Sequence[int] = ()

    def __bool__(self) -> bool:
        return bool(self.arguments or self.steps or self.strike)

    def show(self, action: Action) -> None:
        say()
        _print_changes(action, self.arguments)
        for number in self.strike:
            say((f"Step {number} is struck: {one_line(_step(action, number).summary)}", "red"))
        for number, edited in self.steps.items():
            say(f"Step {number}:")
            _print_changes(_step(action, number), edited)

    def approve(
        self, reviewer: Reviewer, id: str, revision: int | None, reason: str | None = None
    ) -> Action:
        if self.steps or self.strike:
            return reviewer.approve_plan(
                id, strike=self.strike, edit=self.steps, reason=reason, revision=revision
            )
        return reviewer.approve(id, self.arguments or None, reason=reason, revision=revision)


def _print_changes(call: Action | Step, edit: Arguments) -> None:
    after, marks = as_sent.edited(call.arguments, call.as_sent or {}, edit, None)
    print_items(field_items(changed_fields(call.arguments, after, call.as_sent, marks)))


def _step(plan: Action, number: int | str) -> Step:
    if plan.kind is not Kind.PLAN:
        raise UsageError(f"{plan.id} is not a plan, so it has no steps.")
    steps = {str(count): step for count, step in enumerate(steps_of(plan), 1)}
    if str(number) not in steps:
        raise UsageError(
            f"The plan has no step '{one_line(str(number))}': it has 1 to {len(steps)}."
        )
    return steps[str(number)]


def from_options(
    card: Card, given: Arguments, settings: Sequence[str], strike: list[int]
) -> TypedEdit:
    action, edit = card.action, TypedEdit(given, strike=strike)
    call = Editable.arguments(action.arguments, card.tool, action.as_sent)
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
            value = _typed(_step_arguments(card, number).member(name), text)
            edit.steps.setdefault(int(number), {})[name] = value
        else:
            edit.arguments[name] = _typed(call.member(name), text)
    return edit


def _typed(argument: Editable, text: str) -> Any:
    """Someone who types out a default means it to be sent."""
    value = argument.read(text)
    return {as_sent.SEND: value} if argument.is_default and value == argument.value else value


def _step_arguments(card: Card, number: int | str) -> Editable:
    step = _step(card.action, number)
    return Editable.arguments(step.arguments, card.step_tools[step.name], step.as_sent)


def from_prompts(card: Card, earlier: TypedEdit | None = None) -> TypedEdit:
    """The prompts for a call start from an `earlier` edit that was not used."""
    action = card.action
    if action.kind is not Kind.PLAN:
        say(("Type a new value, or press Enter to keep one.", "dim"))
        call = Editable.call(action, card.tool)
        if earlier:
            values, marks = as_sent.edited(
                action.arguments, action.as_sent or {}, earlier.arguments, None
            )
            call = Editable.arguments(values, card.tool, marks)
        return TypedEdit(changed(action.arguments, call.value | _retyped(call, {})))
    strike = _step_numbers(action, "Steps to strike, such as 2 4 (Enter for none): ")
    edit = TypedEdit(strike=strike)
    for number in _step_numbers(action, "Steps to edit (Enter for none): "):
        say((f"Step {number}: type a new value, or press Enter to keep one.", "dim"))
        if edited := _retyped(_step_arguments(card, number), _step(action, number).open):
            edit.steps[number] = edited
    return edit


def _step_numbers(plan: Action, prompt: str) -> list[int]:
    words = ask(prompt).replace(",", " ").split()
    return sorted({int(word) for word in words if _step(plan, word)})


def _retyped(call: Editable, bounds: dict[str, Bound]) -> Arguments:
    """Ask for each argument, and return those that changed.

    A plan's step may leave arguments open within `bounds`. Typing a value for one fixes it.
    """
    new = dict(call.value)
    for argument in map(call.member, [*call.value, *bounds]):
        name, text = argument.name, argument.text
        if argument.is_locked:
            continue
        if len(text) <= _FITS_A_PROMPT and "\n" not in text:
            while answer := ask(f"  {one_line(name)} [{bounds.get(name, text)}]: "):
                with _asking_again():
                    new[name] = _typed(argument, answer)
                    break
        else:
            while ask(f"  {one_line(name)} is long. Open it in your editor? [y/N] ").lower() == "y":
                with _asking_again():
                    new[name] = argument.read(text := _in_editor(text))
                    break
    return changed(call.value, new)


@contextmanager
def _asking_again() -> Iterator[None]:
    """A slip in one argument must not cost what was typed for the others."""
    try:
        yield
    except EditRefused as error:
        say((f"  {error}", "red"))


def _in_editor(text: str) -> str:
    import shlex
    import subprocess
    import tempfile
    from pathlib import Path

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
    # Most editors add a final newline, which the reviewer did not mean as a change.
    return edited if text.endswith("\n") else edited.removesuffix("\n")
