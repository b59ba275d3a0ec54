"""Whether a script in a program's own little language does nothing but print."""

import re
from collections.abc import Callable

_LENGTH_LIMIT = 4000


def _regex(end: str) -> str:
    """Versions of sed disagree on a delimiter inside brackets, so none may stand there."""
    member = rf"\[:[a-z]+:\]|[^]\[\\{end}\n]|\\[^]\[{end}\n]"
    return rf"(?:\\.|\[\^?+\]?+(?:{member})*+\]|[^\\\[{end}\n])*+"


_ADDRESS = rf"(?:[0-9]+(?:~[0-9]+)?|\$|[+~][0-9]+|/{_regex('/')}/I?)"
_REPLACE = "|".join(
    rf"s{end}{_regex(end)}{end}(?:\\.|[^\\{end}\n])*+{end}[gpiI0-9]*+"
    for end in map(re.escape, "/|#,:@!%")
)
_SED = re.compile(
    rf"(?:[ \t\n;}}]*+(?:{_ADDRESS}(?: *, *{_ADDRESS})?)?+ *+!? *+"
    rf"(?:\{{|(?:[pPdDnNgGhHxl=]|[qQ][0-9]*|{_REPLACE}) *+(?=[;}}\n]|\Z)))*+[ \t\n;}}]*+"
)
# These are all of awk's ways out, but for a redirection. They count even inside a string.
_AWK_WAYS_OUT = re.compile(
    r"system|getline|extension|textdomain|dcn?gettext|ARG[VC]|ENVIRON|SYMTAB|PROCINFO|@|\\\r?\n"
)
_AWK_PRINT = re.compile(r'print(?:(?:"(?:\\.|[^"\\\n])*+"|[^"/#>|;}])*+[;}]|[^>|]*+\Z)')
_JQ_WAYS_OUT = re.compile(r"(?<![.\w])(?:env|ENV|import|include|modulemeta|get_\w+)\b")


def _awk(script: str) -> bool:
    prints = (found.start() for found in re.finditer("print", script))
    return not _AWK_WAYS_OUT.search(script) and all(_AWK_PRINT.match(script, n) for n in prints)


CHECKS: dict[str, Callable[[str], object]] = {
    "sed": _SED.fullmatch,
    "awk": _awk,
    "jq": lambda script: not _JQ_WAYS_OUT.search(script),
    # A shell's `printf` assigns a variable for `%n`, and zsh calculates the value of a `%d`.
    "printf": re.compile(r"(?:[^%\\]|\\[^0-9xuU%]|%[-0-9.]*[s%])*+").fullmatch,
    "date": re.compile(r"\+.*").fullmatch,
    # zsh calculates the operand of `exit`, so in `1,a` the letter would be a variable.
    "N": re.compile(r"[-+]?[0-9]++(?:[.,:][0-9]++)*+[A-Za-z]{0,3}").fullmatch,
    # The two programs of this name have different languages. Both know paths.
    "yq": re.compile(r"(?:\.[\w-]*+|\[[0-9]*+\]| *+\| *+(?:keys|length|(?=\.)))++").fullmatch,
    # An `e`, and a column with the environment, would show other processes' secrets.
    "ps": re.compile(r"[auxwf]+").fullmatch,
    "columns": re.compile(r"(?:(?!env)[a-z%,=])+").fullmatch,
    "tar": re.compile(r"[vzjJ]*t[vzjJ]*f").fullmatch,
}


def only_prints(language: str, script: str) -> bool:
    return len(script) <= _LENGTH_LIMIT and bool(CHECKS[language](script))
