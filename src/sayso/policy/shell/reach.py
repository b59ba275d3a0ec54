"""Why the arguments of a command may take it outside the project."""

import re
from collections.abc import Iterator, Sequence

from sayso.core.errors import Unclear
from sayso.policy.model import Program
from sayso.policy.paths import Files
from sayso.policy.shell import scripts
from sayso.policy.shell.usage import Usage, Value, shown

_SINKS = ("/dev/null", "/dev/stdout", "/dev/stderr")
_NAME = r"[^./\\][^/\\]*"
PIPE = Value("/dev/stdin")
"""Stands for a process substitution, whose own commands are judged."""
LOOP = Program(shows=False, inert=True)
"""A `for` only hands names on, and the commands that get them are judged."""
_ANY_PROGRAM = Program(shows=False)


def outside(value: Value, cwd: str, files: Files, user: Program = _ANY_PROGRAM) -> Iterator[str]:
    if not value.known:
        yield f"the value of {shown(value.text)} is not known"
        return
    if value.text in (*_SINKS, PIPE.text):
        return
    try:
        path = files.absolute(f"./{value.text}" if value.text[:1] == "~" else value.text, cwd)
        # A pattern that matches nothing is passed on as it is.
        places = [files.real(path)]
        if value.wild:
            if re.search(r"[*?[]", cwd):
                raise Unclear("the name of the working directory has a wildcard")
            found = files.matches(path)
            places += [found.real, *(() if value.vetted else found.links)]
            if value.split and (found.spaced or re.search(r"""[\s'"\\]""", value.text)):
                yield f"a name that {shown(value.text)} matches would be cut into others"
            if value.text[0] in "*?[" and (found.dashed or (files.seen is None and not user.inert)):
                yield f"a name that {shown(value.text)} matches may be taken for a flag"
        # Some programs expand a `~` themselves.
        if value.text[:1] == "~" or any(files.below(p, files.project) is None for p in places):
            yield f"{shown(value.text)} leads outside the project"
        elif user.shows and files.is_secret(path):
            yield f"{shown(value.text)} may hold secrets"
    except Unclear as error:
        yield str(error)


def beneath(value: Value, pattern: str = "**/*") -> Value:
    return value._replace(text=f"{value.text.rstrip('/')}/{pattern}", wild=True)


def doubts(used: Usage, cwd: str, files: Files) -> Iterator[str]:
    for role, value in used.values:
        if role == "folder" and value.exact:
            yield from outside(value, cwd, files)
            cwd = files.absolute(value.text, cwd)
        elif role == "any" and not value.names_files:
            continue
        elif role in scripts.CHECKS or role in ("folder", "shell", "placeholder"):
            if not value.exact:
                yield f"the value of {shown(value.text)} is not known"
            elif role in scripts.CHECKS and not scripts.only_prints(role, value.text):
                yield f"{shown(used.kind)} is not known to only read with {shown(value.text)}"
        elif role == "archive" and (not value.exact or ":" in value.text):
            yield f"{shown(value.text)} may name another machine"
        elif role in ("path", "archive") or not value.exact:
            # Some programs take more flags from the file after an `@`. To git, `@{u}` is a branch.
            if re.match(r"-.|@[^{~^]", value.text, re.DOTALL):
                yield f"{shown(value.text)} may be taken for a flag"
            yield from outside(value, cwd, files, used.entry)
    if used.uses(used.entry.follows):
        for value in used.having("path") or [Value(".")]:
            yield from outside(beneath(value, "***/*"), cwd, files) if value != PIPE else ()


def of_any_program(arguments: Sequence[Value], cwd: str, files: Files) -> Iterator[str]:
    """Nothing says which of these are paths, so each is taken for one, and so is a flag's value."""
    for value in arguments:
        yield from outside(value, cwd, files)
        attached = [value.text[2:]] if re.match(r"-\w", value.text) else []
        for text in (*attached, *value.text.split("=", 2)[1:]):
            yield from outside(value._replace(text=text), cwd, files) if text else ()
        if re.match(r"-\w+[/~.]", value.text):
            yield from outside(Value(re.sub(r"^-\w+", "", value.text)), cwd, files)


def of_redirection(operator: str, targets: list[Value], cwd: str, files: Files) -> Iterator[str]:
    # Writing to /dev/stdout opens again whatever file stands behind it, even one opened to read.
    if "<" in operator and not re.fullmatch(r"0?<(?:<[<-]?)?", operator):
        yield f"{shown(operator)} is not known to only read"
    for target in targets:
        if "<<" in operator and not target.wild:
            continue
        harmless = ("1", "2", "-") if operator.endswith("&") else _SINKS
        if "<" in operator:
            yield from outside(target, cwd, files, Program())
        elif not (target.exact and target.text in harmless):
            yield f"it writes to {shown(target.text)}"


def names_printed(used: Usage, given: list[Value] | None) -> list[Value] | None:
    """The files whose names are all that a command prints, if that is so."""
    entry, flags = used.entry, set(used.flags)
    if used.uses(entry.lists):
        is_plain = flags <= {*entry.plain.split(), *entry.lists.split()}
        return (names_found(used) or None) if is_plain and not used.having("folder") else None
    is_filter = entry.filters is not None and flags <= {*entry.filters.split()}
    return given if is_filter and not used.having("path") else None


def names_found(used: Usage) -> list[Value]:
    paths = used.having("path")
    if used.entry.feeds != "found":
        # A search has followed its own links already. To git, an operand is a pattern of its own.
        is_search = used.entry.lists != "*"
        if not is_search and any(re.search(r"\.\.|^[/:]", path.text) for path in paths):
            return []
        found = _with_all_beneath(paths) if paths and is_search else [Value("**/*", wild=True)]
        return [value._replace(vetted=is_search) for value in found]
    roots = [value for value in paths if value.text not in ("(", ")", "!", ",")]
    # The tests of `find` narrow what it gives only if all must hold, and the action comes last.
    wider = {"-o", "-or", "-not", "-exec", "-print", "-print0"}
    is_narrowed = roots == paths and wider.isdisjoint(used.flags[:-1])
    names = [v.text for v in used.having("name") if v.exact and re.fullmatch(_NAME, v.text)]
    name = f"**/{names[0]}" if names and is_narrowed else "**/*"
    no_links = is_narrowed and Value("f") in used.having("pattern")
    found = _with_all_beneath(roots or [Value(".")], name)
    return [value._replace(vetted=no_links) for value in found]


def _with_all_beneath(roots: list[Value], pattern: str = "**/*") -> list[Value]:
    return [beneath(root, pattern) for root in roots] + [root for root in roots if root.wild]
