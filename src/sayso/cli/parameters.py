"""A function's annotated parameters are its command's options and arguments.

Typer reads signatures in the same way, but loading it takes as long as all the rest of a command.
"""

from collections.abc import Callable
from enum import Enum
from inspect import Parameter, signature
from os import PathLike
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

Function = Callable[..., None]
_INTERRUPTED_STATUS = 130


class Option:
    """Takes the settings of `click.Option`. With no `names`, it is named after its parameter."""

    def __init__(
        self, *names: str, min: int | None = None, max: int | None = None, **settings: Any
    ) -> None:
        self._names, self._settings = names, settings
        if min is not None or max is not None:
            self._settings |= {"type": click.IntRange(min, max)}

    def build(self, name: str, kind: Any, many: bool, **given: Any) -> click.Parameter:
        word = name.replace("_", "-")
        names = self._names or [f"--{word}/--no-{word}" if kind is bool else f"--{word}"]
        given |= {"is_flag": True} if kind is bool else {"type": _type(kind), "multiple": many}
        given |= {"show_envvar": True, "show_default": given.get("default") != ""}
        return click.Option([name, *names], **given | self._settings)


class Argument:
    def __init__(self, *, metavar: str | None = None, help: str | None = None) -> None:
        self._metavar, self._help = metavar, help

    def build(self, name: str, kind: Any, many: bool, **given: Any) -> click.Parameter:
        given |= {"type": _type(kind), "nargs": -1 if many else 1}
        return click.Argument([name], metavar=self._metavar, help=self._help, **given)


class Group:
    """A command with subcommands."""

    def __init__(self, help: str) -> None:
        self.help = help
        self.functions: dict[str, Function] = {}

    def command(self, name: str | None = None) -> Callable[[Function], Function]:
        return lambda function: self.functions.setdefault(name or function.__name__, function)


def command(target: Function | Group) -> click.Command:
    if isinstance(target, Group):
        commands = {name: command(function) for name, function in target.functions.items()}
        return click.Group(commands=commands, help=target.help)

    def run(**given: Any) -> None:
        # Click gives a tuple for what may be repeated.
        lists = {name: list(value) or None for name, value in given.items() if type(value) is tuple}
        try:
            target(**given | lists)
        except KeyboardInterrupt:
            raise SystemExit(_INTERRUPTED_STATUS) from None

    built = [_built(parameter) for parameter in signature(target).parameters.values()]
    return click.Command(None, callback=run, params=built, help=target.__doc__)


def _built(parameter: Parameter) -> click.Parameter:
    kind, declared = get_args(parameter.annotation)
    if get_origin(kind) in (Union, UnionType):
        kind, _ = get_args(kind)
    many = get_origin(kind) is list
    kind = get_args(kind)[0] if many else kind
    default = parameter.default
    given = {"required": True} if default is Parameter.empty else {"default": default}
    built: click.Parameter = declared.build(parameter.name, kind, many, **given)
    return built


def _type(kind: Any) -> Any:
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind))
    if issubclass(kind, Enum):
        return click.Choice(kind, case_sensitive=False)
    return click.Path(path_type=kind) if issubclass(kind, PathLike) else kind
