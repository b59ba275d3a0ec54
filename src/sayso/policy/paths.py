"""Where a path leads, after `..`, `~`, the working directory and links. It reads no disk."""

import posixpath
import re
from fnmatch import fnmatchcase

from sayso.core.errors import Unclear
from sayso.core.sightings import PATTERN, Sighting, Sightings

_LENGTH_LIMIT = 4096
_WILD = re.compile(r"[*?[]")


class Files:
    """The folders of a run, and what its machine has said of paths.

    With `seen` as None nobody can look, and a path is judged by its text. Otherwise a path that is
    missing from it is added to `unseen`, and whatever was concluded from its text is void.
    """

    def __init__(
        self,
        project: str | None = None,
        cwd: str | None = None,
        home: str | None = None,
        seen: Sightings | None = None,
    ) -> None:
        self._project, self.cwd, self.home = project or cwd, cwd or project, home
        self.seen = seen
        self.unseen: dict[str, None] = {}

    @property
    def project(self) -> str:
        if not (self._project and self._project.startswith("/")):
            raise Unclear("the run's metadata has no absolute path as its `project` or `cwd`")
        return self._project

    def absolute(self, path: str, cwd: str | None = None) -> str:
        """It keeps each `..`, which after a link does not undo the step before it."""
        if len(path) > _LENGTH_LIMIT or "\0" in path:
            raise Unclear(f"a path has a NUL, or more than {_LENGTH_LIMIT} characters")
        if path.startswith("~"):
            if not self.home or path.partition("/")[0] != "~":
                raise Unclear("a path starts in a home folder that is not known")
            path = self.home + path[1:]
        path = posixpath.join(cwd or self.cwd or "", path)
        if not path.startswith("/"):
            raise Unclear("a path is relative, and the run's metadata has no absolute `cwd`")
        return path

    def real(self, absolute: str) -> str:
        return self._sighting(absolute, absolute).real

    def matches(self, pattern: str) -> Sighting:
        """`**` stands for any depth. Each other wildcard is widened, since shells differ."""
        steps = pattern.split("/")
        first = next((n for n, step in enumerate(steps) if _WILD.search(step)), len(steps))
        wild = ["*" if "[" in step else step for step in steps[first:]]
        for step, widened in zip(steps[first:], wild, strict=True):
            if step.startswith(".") and fnmatchcase("..", widened):
                raise Unclear("a pattern may match `..`")
        folder = "/".join(steps[:first]) or "/"
        return self._sighting(PATTERN + posixpath.join(folder, *wild), folder)

    def below(self, real: str, folder: str) -> list[str] | None:
        """The steps from a folder down to a real path, or None if it lies elsewhere."""
        top = [step for step in self.real(folder).split("/") if step]
        steps = [step for step in real.split("/") if step]
        return steps[len(top) :] if steps[: len(top)] == top else None

    def _sighting(self, question: str, path: str) -> Sighting:
        if self.seen is not None:
            if (found := self.seen.get(question)) is None:
                self.unseen[question] = None
            elif found.real:
                return found
            else:
                raise Unclear("a path could not be examined, or a folder has too many files")
        return Sighting(normal(path))


def normal(absolute: str) -> str:
    return "/" + posixpath.normpath(absolute).lstrip("/")
