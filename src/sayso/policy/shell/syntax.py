"""Read a command line into a tree. Syntax that bash, zsh and sh could read apart is refused.

An editor's grammar will not do, since it guesses: tree-sitter-bash misses backticks in a
here-document, and takes a line that starts with a backslash for arguments of the line before.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple, NoReturn

from sayso.core.errors import Unclear

LENGTH_LIMIT = 100_000
DEPTH_LIMIT = 30
_TOKEN_LIMIT = 20_000


class Part(NamedTuple):
    """A piece of a word. The value of an `opaque` one is never worked out."""

    kind: Literal["text", "choice", "variable", "altered", "output", "pipe", "opaque"]
    text: str = ""
    quoted: bool = False
    inner: "tuple[Node, ...]" = ()


Word = list[Part]
Redirection = tuple[str, Word]


@dataclass(eq=False)
class Simple:
    text: str = ""
    assignments: list[tuple[str, Word]] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirections: list[Redirection] = field(default_factory=list)


@dataclass(eq=False)
class Compound:
    """A `maybe` runs any of its parts in order, and a `loop` does so again and again."""

    kind: Literal["sequence", "chain", "pipeline", "not", "subshell", "maybe", "loop", "function"]
    parts: "list[Node]"
    operators: list[str] = field(default_factory=list)
    """In a chain or pipeline, what stands before each part."""


@dataclass(eq=False)
class For:
    head: Simple
    name: str
    body: "Node"


@dataclass(eq=False)
class Headed:
    """A body with words or redirections of its own, which are expanded before it runs."""

    head: Simple
    body: "Node"


Node = Simple | Compound | For | Headed

_END = r"(?=[ \t\n;&|()<>]|\Z)"
_BLANKS = r"(?:[ \t]+|(?<=[ \t\n])\\\n|\\\n(?=[ \t]))*+"
_COMMENT = r"(?<!\))#[^\n]*"
_CLOSER = rf"(?:then|elif|else|fi|do|done|esac|\}}){_END}|\)|;;|\Z"
_OPENER = rf"(?:if|while|until|for|case|function|select|coproc|\{{){_END}|\(\(?"
_NAME = r"[A-Za-z_][A-Za-z0-9_]*+"
_REDIRECTION = r"&>>?|[0-9]?(?:<<<|<<-?|<>|[<>]&|>>|>\||[<>](?!\())"
_DELIMITER = rf"""(?:(['"])([\w. -]+)\1|(\\?)([\w.-]+)){_END}"""
_PLAIN = r"""[^ \t\n;&|()<>'"\\$`{]+"""
_CHOICE = r"\{([\w./*-]*+(?:,[\w./*-]*+)++)\}"
_RANGE = r"\{(0|[1-9][0-9]?)\.\.(0|[1-9][0-9]?)\}"
_ALTERED = rf"\$\{{({_NAME})(?:##?|%%?|:-)[\w./*-]*+\}}"
_QUOTED = r'[^"\\$`]+'
_VARIABLE = rf"\$(?:({_NAME}|[0-9?$!#@*-])|\{{({_NAME})\}})"
_compiled = cache(re.compile)


def tree(line: str, depth: int, tokens: Iterator[int]) -> Node:
    """`tokens` counts for the whole command line, of which this may be a script."""
    if len(line) > LENGTH_LIMIT:
        raise Unclear(f"the command is longer than the limit of {LENGTH_LIMIT:,} characters")
    if "\0" in line:
        raise Unclear("the command has a NUL character")
    reader = _Reader(line, depth, tokens)
    node = reader.sequence()
    if reader.at < len(line) or reader.documents:
        reader.refuse("unexpected syntax")
    return node


class _Reader:
    def __init__(self, text: str, depth: int, tokens: Iterator[int]) -> None:
        self.text, self.at, self.depth, self.tokens = text, 0, depth, tokens
        self.documents: list[tuple[str, bool, bool, Word]] = []
        """Here-documents whose bodies start on the next line."""
        self.substituting = False

    def refuse(self, what: str) -> NoReturn:
        raise Unclear(f"the command has {what} at character {self.at + 1}")

    def take(self, pattern: str) -> re.Match[str] | None:
        if found := _compiled(pattern).match(self.text, self.at):
            self.at = found.end()
            if next(self.tokens) > _TOKEN_LIMIT:
                raise Unclear("the command has too many parts")
        return found

    def token(self, pattern: str) -> str:
        self.take(_BLANKS)
        if self.take(_COMMENT) and self.substituting:
            self.refuse("a comment inside a substitution")
        return found[0] if (found := self.take(pattern)) else ""

    def keyword(self, word: str) -> None:
        if not self.token(re.escape(word) + _END * (word != ")")):
            self.refuse(f"no `{word}` where one is needed")

    def newlines(self) -> bool:
        found = False
        while self.token("\n"):
            found = True
            for document in self.documents:
                self.document(*document)
            self.documents = []
        return found

    def deeper(self) -> None:
        self.depth += 1
        if self.depth > DEPTH_LIMIT:
            self.refuse(f"more than {DEPTH_LIMIT} levels of nesting")

    def sequence(self) -> Node:
        self.deeper()
        parts: list[Node] = []
        self.newlines()
        while not _compiled(_CLOSER).match(self.text, self.at):
            node, ending = self.chain(), self.token(r";(?![;&])|&")
            parts.append(Compound("subshell", [node]) if ending == "&" else node)
            if not (self.newlines() or ending):
                break
        self.depth -= 1
        return parts[0] if len(parts) == 1 else Compound("sequence", parts)

    def chain(self) -> Node:
        parts, operators = [self.pipeline()], ["&&"]
        while operator := self.token(r"&&|\|\|"):
            self.newlines()
            parts.append(self.pipeline())
            operators.append(operator)
        return Compound("chain", parts, operators) if parts[1:] else parts[0]

    def pipeline(self) -> Node:
        negated = self.token(r"!(?=[ \t])")
        parts, operators = [self.command()], ["|"]
        while operator := self.token(r"\|(?!\|)&?"):
            self.newlines()
            parts.append(self.command())
            operators.append(operator)
        node = Compound("pipeline", parts, operators) if parts[1:] else parts[0]
        return Compound("not", [node]) if negated else node

    def command(self) -> Node:
        if self.token(rf"(?:function[ \t]+)?{_NAME}[ \t]*\(\)|function[ \t]+{_NAME}"):
            self.deeper()
            self.newlines()
            body = self.command()
            self.depth -= 1
            return Compound("function", [body])
        if not (opener := self.token(_OPENER)):
            return self.simple()
        body, head, start = self.compound(opener), Simple(), self.at
        while operator := self.token(_REDIRECTION):
            head.redirections.append(self.redirection(operator))
            head.text = self.text[start : self.at].strip()
        return Headed(head, body) if head.redirections else body

    def until(self, closer: str) -> Node:
        node = self.sequence()
        self.keyword(closer)
        return node

    def compound(self, opener: str) -> Node:
        start = self.at - len(opener)
        match opener:
            case "(":
                return Compound("subshell", [self.until(")")])
            case "{":
                return Compound("sequence", [self.until("}")])
            case "while" | "until":
                return Compound("loop", [self.until("do"), self.until("done")])
            case "if":
                parts = [self.until("then"), self.sequence()]
                while self.token(f"elif{_END}"):
                    parts += [self.until("then"), self.sequence()]
                if self.token(f"else{_END}"):
                    parts.append(self.sequence())
                self.keyword("fi")
                return Compound("maybe", parts)
            case "for" if name := self.token(_NAME + _END):
                self.keyword("in")
                words = list(iter(self.next_word, []))
                head = Simple(self.text[start : self.at].strip(), words=words)
                self.token(";")
                self.newlines()
                self.keyword("do")
                return For(head, name, self.until("done"))
            case "case" if not self.substituting:
                words, parts = [self.next_word()], []
                self.keyword("in")
                text = self.text[start : self.at]
                self.newlines()
                while not self.token(f"esac{_END}"):
                    self.token(r"\(")
                    words.append(self.next_word())
                    while self.token(r"\|"):
                        words.append(self.next_word())
                    self.keyword(")")
                    parts.append(self.sequence())
                    self.token(";;")
                    self.newlines()
                return Headed(Simple(text, words=words), Compound("maybe", parts))
        return self.refuse(f"a form of `{opener}` that is not understood")

    def simple(self) -> Simple:
        node, start, end = Simple(), self.at, self.at
        while True:
            if operator := self.token(_REDIRECTION):
                node.redirections.append(self.redirection(operator))
            elif not node.words and (name := self.token(_NAME + "=")):
                node.assignments.append((name[:-1], self.word()))
            elif word := self.word():
                # To sh, `&>` ends a command, and the next word starts another.
                if node.redirections and node.redirections[-1][0].startswith("&"):
                    self.refuse("a word after `&>`")
                node.words.append(word)
            else:
                break
            end = self.at
        if end == start:
            self.refuse("no command where one is needed")
        node.text = self.text[start:end]
        return node

    def redirection(self, operator: str) -> Redirection:
        if operator.lstrip("0123456789") not in ("<<", "<<-"):
            return operator, self.next_word() or self.refuse("a redirection to nothing")
        self.take(_BLANKS)
        found = self.take(_DELIMITER) or self.refuse("a here-document with an unusual delimiter")
        # Old shells end a substitution at a bracket inside its here-document.
        body = [Part("opaque")] if self.substituting else []
        is_quoted = bool(found[1] or found[3])
        self.documents.append((found[2] or found[4], is_quoted, operator.endswith("-"), body))
        return operator, body

    def document(self, delimiter: str, is_quoted: bool, is_indented: bool, body: Word) -> None:
        ending = "^" + r"\t*" * is_indented + re.escape(delimiter) + r"(?:$|(.*\)))"
        found = re.compile(ending, re.MULTILINE).search(self.text, self.at)
        if not found or found[1]:
            self.refuse("a here-document with no clear end")
        text = self.text[self.at : found.start()]
        if not is_quoted and "\\\n" in text:
            self.refuse("a continued line in a here-document")
        reader = _Reader(text, self.depth, self.tokens)
        body += [Part("text", text, True)] if is_quoted else reader.quoted("")
        self.at = min(found.end() + 1, len(self.text))

    def next_word(self) -> Word:
        self.token("")
        return self.word()

    def word(self) -> Word:
        parts: Word = []
        while True:
            if found := self.take(_CHOICE):
                parts.append(Part("choice", found[1]))
            elif found := self.take(_RANGE):
                first, last = int(found[1]), int(found[2])
                step = 1 if first <= last else -1
                parts.append(Part("choice", ",".join(map(str, range(first, last + step, step)))))
            elif found := self.take(_PLAIN) or self.take(r"\{"):
                parts.append(Part("text", found[0]))
            elif found := self.take(r"'([^']*)'") or self.take(r"\\([^\n])"):
                parts.append(Part("text", found[1], True))
            elif found := self.take(r"\$'((?:[^'\\]|\\[^'])*+)'"):
                text = found[1].replace("\\t", "\t").replace("\\n", "\n")
                parts.append(Part("opaque") if "\\" in text else Part("text", text, True))
            elif self.take('"'):
                parts += self.quoted('"')
            elif self.take(r"[<>]\("):
                parts.append(Part("pipe", inner=(self.substitution(),)))
            elif part := self.expansion(quoted=False):
                parts.append(part)
            elif self.take(r"(?=['(]|\\(?!\n[ \t]))") and (parts or self.text[self.at] != "("):
                self.refuse("an open quote, a stray bracket or a word that is split over lines")
            elif parts and self.take(r"(?<=[0-9}])(?=[<>])") and not parts[0].quoted:
                # `10>x` and `{name}>x` open a descriptor in some shells, and are words in others.
                if parts[0].text.isdigit() or parts[0].text == "{":
                    self.refuse("an unusual file descriptor")
                return parts
            else:
                return parts

    def quoted(self, closer: str) -> Word:
        parts = [Part("text", "", True)]
        while not self.take(closer or r"\Z"):
            if found := self.take(r'\\([$`"\\])'):
                parts.append(Part("text", found[1], True))
            elif found := self.take(_QUOTED) or self.take(r'"|\\(?!\n)'):
                parts.append(Part("text", found[0], True))
            elif part := self.expansion(quoted=True):
                parts.append(part)
            elif not self.take(r"(?<=[ \t])\\\n"):
                self.refuse("an open quote, or a word that is split over lines")
        return parts

    def expansion(self, *, quoted: bool) -> Part | None:
        if found := self.take(_VARIABLE):
            # To zsh, `$a[1]` and `$a:h` are not the value of `a` with text after it.
            if found[1] and self.take(r"(?=\[|:[A-Za-z&])"):
                return Part("opaque")
            return Part("variable", found[1] or found[2], quoted)
        if found := self.take(_ALTERED):
            return Part("altered", found[1], quoted)
        if self.take(r"\$\(\([0-9 +*/%-]*\)\)"):
            return Part("variable", "?", quoted)  # It is some number, as an exit status is.
        if self.take(r"\$\(\("):
            return self.opaque(r"\)\)", r"[^'\"\\$`()]+|\([\w +*/%-]*\)")
        if self.take(r"\$\{(?![ \t\n|])"):
            return self.opaque(r"\}", r"[^'\"\\$`(){}]+")
        if self.take(r"\$\("):
            return Part("output", "", quoted, (self.substitution(),))
        if found := self.take(r"`([^`\\]*)`"):
            return Part("output", "", quoted, (tree(found[1], self.depth, self.tokens),))
        if self.take(r"""\$(?=[ \t\n/|),.:;%\]]|\\[^\n]|\Z)""") or (
            quoted and self.take(r"""\$(?=["'])""")
        ):
            return Part("text", "$", True)
        if self.take(r"(?=[$`])"):
            self.refuse("a `$` or backtick that is not understood")
        return None

    def opaque(self, closer: str, plain: str) -> Part:
        self.deeper()
        inner: list[Node] = []
        while not self.take(closer):
            if not self.take(plain):
                part = self.expansion(quoted=False) or self.refuse("an unusual expansion")
                inner += part.inner
        self.depth -= 1
        return Part("opaque", inner=tuple(inner))

    def substitution(self) -> Node:
        outer = self.documents, self.substituting
        self.documents, self.substituting = [], True
        node = self.until(")")
        if self.documents:
            self.refuse("a here-document with no clear end")
        self.documents, self.substituting = outer
        return node
