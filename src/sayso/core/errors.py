"""Misuse, refused decisions and store faults. What a model or a reviewer chose is an outcome."""

from typing import ClassVar


class SaysoError(Exception):
    """The base of all that sayso raises. The message is one line that names the fix."""

    code: ClassVar[str] = "ERROR"


class UsageError(SaysoError):
    """The caller's own input is wrong."""

    code = "BAD_INPUT"


class PolicyError(UsageError):
    """A policy file or a condition cannot be used."""

    code = "BAD_POLICY"


class EditRefused(UsageError):
    """A reviewer's edit breaks the tool's schema or rules. The action is unchanged."""

    code = "EDIT_REFUSED"


class TooLarge(UsageError):
    code = "TOO_LARGE"


class NotFound(SaysoError):
    code = "NOT_FOUND"


class Forbidden(SaysoError):
    code = "FORBIDDEN"


class Conflict(SaysoError):
    """The action is no longer as the caller saw it: decided, expired or edited."""

    code = "CONFLICT"


class Unexamined(SaysoError):
    """A rule turns on where these paths lead. Send the call again with their `sightings`."""

    code = "UNEXAMINED"

    def __init__(self, message: str, paths: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.paths = paths


class StoreError(SaysoError):
    """The store cannot be used as it is: missing, damaged or written by a newer sayso."""

    code = "STORE_ERROR"


class StoreUnavailable(StoreError):
    """The store did not answer. The same request is safe to send again."""

    code = "STORE_UNAVAILABLE"


class MissingKey(StoreError):
    """This process lacks the key to the store's secrets. Nothing was changed."""

    code = "MISSING_KEY"


class RateLimited(StoreUnavailable):
    """The token has sent too much. Nothing was done, and `retry_after` is in seconds."""

    code = "RATE_LIMITED"

    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class MissingExtra(SaysoError):
    code = "MISSING_EXTRA"

    @classmethod
    def named(cls, extra: str, feature: str) -> "MissingExtra":
        return cls(f"{feature} needs the '{extra}' extra: pip install 'sayso[{extra}]'")


class ConditionError(Exception):
    """The condition gave no answer, so the caller takes the stricter branch."""


class Unclear(ValueError):
    """A command, path, query or address cannot be understood. The message quotes none of it."""


class ToolError(Exception):
    """Raised by a tool or its check to say that nothing happened. The model reads the message."""


class TryAgain(ToolError):
    """Raised by a tool to say that nothing happened, and that a retry needs no new approval."""


class OutcomeUnknown(Exception):
    """Raised by a tool that lost track of its effect. A person is asked what happened."""


class FailedResult(Exception):
    """Raised by an adapter for a result that is marked as an error. It is stored all the same."""

    def __init__(self, words: str, result: object) -> None:
        super().__init__(words)
        self.result = result


class ToolPaused(Exception):
    """Raised by an adapter: the framework suspended the tool, and will call it again."""


class Unauthenticated(Forbidden):
    """No token, session, link or password, or one that proves nothing."""

    code = "UNAUTHENTICATED"


class Throttled(Forbidden):
    code = "THROTTLED"
