"""Where a path leads, after `..`, `~`, the working directory and links. It reads no disk."""

import posixpath
import re
from fnmatch import fnmatchcase

from sayso.core.api import PATTERN
from sayso.core.errors import Unclear
from sayso.core.sightings import Sighting, Sightings

_LENGTH_LIMIT = 4096
# In a tool's pattern: `..` or the root, also as put together from alternatives, which may be empty.
_WAY_UP = re.compile(r"\.\.|\.[},|)]|(?:^|[/{,(|})])\.[{(]|[{,(|][/~,|})]|\\")
_WILD = re.compile(r"[*?[]")
# The colon is that of git's `HEAD:.env`.
_SECRET = re.compile(
    r"(?:(?<![^/:])(?:\.env(?:[.-][\w.-]{0,40})?|\.envrc|\.netrc|\.pgpass|\.pypirc|\.git-credentials"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)|credentials\.json|secrets\.(?:json|toml|ya?ml))"
    r"|\.(?:env|pem|key|p12|pfx|tfstate))(?<!example)(?<!sample)(?<!template)(?<!dist)\Z",
    re.IGNORECASE,
)


class Files:
    """The folders of a run, and what its machine has said of paths.

    With `seen` as None nobody can look, and a path is judged by its text. With `may_ask`, a path
    that `seen` lacks is added to `unseen`, and whatever was concluded from its text is void.
    """

    def __init__(
        self,
        project: str | None = None,
        cwd: str | None = None,
        home: str | None = None,
        seen: Sightings | None = None,
        *,
        may_ask: bool = False,
    ) -> None:
        self._project, self.cwd, self.home = project or cwd, cwd or project, home
        self.seen, self._may_ask = seen, may_ask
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
        """`**` stands for any depth, and `***` follows links too. Shells differ on `[…]`."""
        steps = pattern.split("/")
        first = next((n for n, step in enumerate(steps) if _WILD.search(step)), len(steps))
        wild = ["*" if "[" in step else step for step in steps[first:]]
        for step, widened in zip(steps[first:], wild, strict=True):
            if re.match(r"\.(?!\[[!^]\.\])", step) and fnmatchcase("..", widened):
                raise Unclear("a pattern may match `..`")
        folder = "/".join(steps[:first]) or "/"
        return self._sighting(PATTERN + posixpath.join(folder, *wild), folder)

    def below(self, real: str, folder: str) -> list[str] | None:
        """The steps from a folder down to a real path, or None if it lies elsewhere."""
        top = [step for step in self.real(folder).split("/") if step]
        steps = [step for step in real.split("/") if step]
        return steps[len(top) :] if steps[: len(top)] == top else None

    def steps(self, path: str, folder: str) -> list[str] | None:
        """The same for a path as a tool is given it."""
        if not path or path != path.strip() or re.match(r"\$|[A-Za-z]+:[/\\]", path):
            raise Unclear("a path is empty, or is one that a tool may trim or expand")
        path, folder = self.absolute(path), self.absolute(folder)
        # Some tools drop each `..` before they follow links, and the system does so after.
        one, other = (self.below(self.real(way), folder) for way in (path, normal(path)))
        if one != other:
            raise Unclear("a path has `..` after a link, which tools read in different ways")
        return one

    def is_secret(self, absolute: str) -> bool:
        """By its name, or that of the file to which it links. `.env*` counts as `.env`."""
        return any(_SECRET.search(way.rstrip("*")) for way in (absolute, self.real(absolute)))

    def start(self, folder: str, pattern: str) -> str:
        """The path at which a tool starts to search a folder for a pattern."""
        fixed = re.split(r"[*?[{(]", pattern, maxsplit=1)[0]
        if _WAY_UP.search(pattern[fixed.rfind("/") + 1 :]):
            raise Unclear("a pattern may lead out of its folder")
        return fixed if fixed.startswith(("/", "~")) else f"{folder}/{fixed}"

    def _sighting(self, question: str, path: str) -> Sighting:
        found = self.seen.get(question) if self.seen else None
        if found is None and self.seen is not None and self._may_ask:
            self.unseen[question] = None
        if found and not found.real:
            raise Unclear("a path could not be examined, or a folder has too many files")
        return found or Sighting(normal(path))


def normal(absolute: str) -> str:
    return "/" + posixpath.normpath(absolute).lstrip("/")


def surprising(seen: Sightings) -> Sightings:
    """The sightings that the text of their paths would not give. Only these need storing."""

    def plain(asked: str) -> Sighting:
        is_pattern = asked.startswith(PATTERN)
        fixed = _WILD.split(asked.removeprefix(PATTERN))[0].rpartition("/")[0]
        return Sighting(normal(fixed or "/" if is_pattern else asked))

    return {asked: found for asked, found in seen.items() if found != plain(asked)}
