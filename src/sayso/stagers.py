"""Stagers for shadow mode."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sayso.agent.hooks import Hook
from sayso.agent.previews import Staged
from sayso.agent.run import ToolContext
from sayso.cards import differences
from sayso.core.errors import ToolError, UsageError
from sayso.core.ids import digest, key_of
from sayso.core.text import one_line

SIZE_LIMIT = 4 * 1024 * 1024


class FileStager:
    """Stage a tool that changes one text file under `root`, and show the reviewer a diff.

    `path` names the tool's argument that holds the file's path. `content` names the one that holds
    its new text, or is a function of `current` (the text, or None) and the tool's arguments that
    returns the new text, or None to delete the file.

    A run's staged copies build on one another. They are kept in `staging`, outside `root`.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        path: str = "path",
        content: str | Callable[..., str | None] = "content",
        staging: str | os.PathLike[str] | None = None,
    ) -> None:
        self.root = Path(root).resolve()
        default = Path.home() / ".cache" / "sayso" / "staged" / key_of(str(self.root))
        self.staging = Path(staging).resolve() if staging else default
        if staging and self.staging.is_relative_to(self.root):
            raise UsageError("Staged copies cannot be kept inside the root that they stand in for.")
        self._path = path
        self._content = content if isinstance(content, str) else Hook("content", content, ())

    def resolve(self, path: str | os.PathLike[str]) -> Path:
        """The live file. A path that leaves the root, also through a link, is a `ToolError`."""
        path = os.fspath(path)
        try:
            file = (self.root / path).resolve()
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"'{one_line(path)}' is not a usable path: {error}") from None
        if self.root not in file.parents:
            raise ToolError(f"'{one_line(path)}' is outside the folder that this tool may change.")
        return file

    def read(self, path: str | os.PathLike[str], context: ToolContext) -> str | None:
        """The file as this run would see it if all that it has staged were live."""
        file = self.resolve(path)
        return _staged_text(file, self._latest_copy(file, context))

    def write(self, path: str | os.PathLike[str], content: str | None) -> None:
        """For the live tool: replace or delete the file in one step."""
        file = self.resolve(path)
        if content is None:
            file.unlink(missing_ok=True)
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            new = Path(folder, "new")
            with new.open("wb") as stream:
                stream.write(content.encode())
                stream.flush()
                os.fsync(stream.fileno())
            if file.exists():
                shutil.copymode(file, new)
            new.replace(file)

    def __call__(self, _context: ToolContext, **arguments: Any) -> Staged:
        file = self.resolve(arguments[self._path])
        base = self._latest_copy(file, _context)
        before = _staged_text(file, base)
        if isinstance(self._content, str):
            after = arguments[self._content]
        else:
            after = self._content({**arguments, "current": before}, _context)
        folder = self._folder(_context) / str(_context.action_id)
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
        ending = "deleted" if after is None else "staged"
        (folder / f"{self._name(file)}.{ending}").write_bytes((after or "").encode())
        name = file.relative_to(self.root).as_posix()
        verb = "deleted" if after is None else "created" if before is None else "changed"
        return Staged(
            f"{name} would be {verb}.",
            _diff(name, before, after),
            target=_state(file, before),
            builds_on=base.parent.name if base else None,
        )

    def fingerprint(self, **arguments: Any) -> list[str | None]:
        file = self.resolve(arguments[self._path])
        return _state(file, _text(file))

    def discard(self, context: ToolContext, handle: Any) -> None:
        # A run that left its tenant to the token was staged under another key than a worker has.
        for copy in list(self.staging.glob(f"*/{context.action_id}")):
            shutil.rmtree(copy, ignore_errors=True)
            if not any(copy.parent.iterdir()):
                copy.parent.rmdir()

    def _latest_copy(self, file: Path, context: ToolContext) -> Path | None:
        """Its folder is named after the action that staged it."""
        return max(self._folder(context).glob(f"*/{self._name(file)}.*"), default=None)

    def _folder(self, context: ToolContext) -> Path:
        return self.staging / context.run.info.key(context.run.gate.name)

    def _name(self, file: Path) -> str:
        return key_of(str(file))


def _staged_text(file: Path, copy: Path | None) -> str | None:
    return None if copy and copy.suffix == ".deleted" else _text(copy or file)


def _text(file: Path) -> str | None:
    if not file.exists():
        return None
    if not file.is_file() or file.stat().st_size > SIZE_LIMIT:
        raise ToolError(f"{one_line(file.name)} is not a file of at most 4 MiB.")
    try:
        return file.read_bytes().decode()
    except UnicodeDecodeError:
        raise ToolError(f"{one_line(file.name)} is not UTF-8 text, so it has no diff.") from None


def _state(file: Path, text: str | None) -> list[str | None]:
    """The path is part of it, so that a link that now points elsewhere counts as a change."""
    return [str(file), None if text is None else digest(text.encode())]


def _diff(name: str, before: str | None, after: str | None) -> str:
    old, new = ("/dev/null" if text is None else name for text in (before, after))
    return "".join([f"--- {old}\n+++ {new}\n", *differences.hunks(_lines(before), _lines(after))])


def _lines(text: str | None) -> list[str]:
    """Only a newline ends a line: a form feed must not pass for one."""
    *whole, last = (text or "").split("\n")
    unfinished = [f"{last}\n\\ No newline at end of file\n"] if last else []
    return [f"{line}\n" for line in whole] + unfinished
