"""Where an MCP server is, and the agent name that stands for it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from sayso.adapters import server_names
from sayso.core.errors import UsageError
from sayso.core.ids import key_of

# These describe a terminal or a client's session, and differ between two starts of one server.
_OF_THE_SESSION = re.compile(
    r"_|SHLVL|(OLD)?PWD|COLUMNS|LINES|DISPLAY|WINDOWID|STY|AI_AGENT|INVOCATION_ID|JOURNAL_STREAM"
    r"|SECURITYSESSIONID|SSH_(AUTH_SOCK|AGENT_PID|CLIENT|CONNECTION|TTY)|GPG_TTY|TERM|TMUX"
    r"|(TERM|TMUX|ITERM|KITTY|WEZTERM|WT|XPC|DBUS|XDG_SESSION|VSCODE|CLAUDE_CODE)_.*|CLAUDE_PID"
)
_HEADER = re.compile(r"([\w-]+): *([ -~]*)", re.ASCII)


def state_folder() -> Path:
    """It is outside the working tree, where the MCP server's tools could alter what it holds."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local/state") / "sayso"


@dataclass(frozen=True)
class Address:
    """A command that speaks stdio, or one word that is a Streamable HTTP URL."""

    words: Sequence[str]
    headers: Mapping[str, str] = field(default_factory=dict)
    account: str = ""
    """Keeps apart the sign-ins of two agents at one URL."""

    @classmethod
    def read(
        cls, words: Sequence[str], headers: Sequence[str] = (), account: str = ""
    ) -> "Address":
        if not (words and words[0]):
            raise UsageError("Name the MCP server after `--`: its command, or its URL.")
        matches = [_HEADER.fullmatch(os.path.expandvars(header)) for header in headers]
        if not all(matches):
            raise UsageError("Write --header as 'Name: value', in ASCII.")
        address = cls(words, {match[1]: match[2] for match in matches if match}, account)
        if address.url and len(words) > 1:
            raise UsageError("Nothing can follow the MCP server's URL. Options go before `--`.")
        if headers and not address.url:
            raise UsageError("--header is for an MCP server that is given by its URL.")
        return address

    @property
    def url(self) -> str | None:
        return self.words[0] if self.words[0].startswith(("http://", "https://")) else None

    @property
    def can_sign_in(self) -> bool:
        """Whether it is a URL that comes with no credentials of its own."""
        has_header = "authorization" in map(str.lower, self.headers)
        return bool(self.url) and not has_header and "@" not in urlsplit(self.words[0]).netloc

    @property
    def environment(self) -> dict[str, str]:
        """The proxy's own, less sayso's settings, so that the server cannot reach the store."""
        return {name: value for name, value in os.environ.items() if not name.startswith("SAYSO_")}

    @property
    def label(self) -> str:
        return server_names.of_url(self.url) if self.url else server_names.of_command(self.words)

    @property
    def agent(self) -> str:
        """Grants and approved calls belong to an agent, so two servers must not share a name.

        It comes from how the server is started, never from what the server says of itself. One
        command is two servers when a variable points it at staging or at production.
        """
        if self.url:
            return f"{self.label}-{key_of(self.url, repr(sorted(self.headers.items())))[:12]}"
        settings = sorted(
            i for i in self.environment.items() if not _OF_THE_SESSION.fullmatch(i[0])
        )
        return f"{self.label}-{key_of(*self.words, os.getcwd(), repr(settings))[:12]}"
