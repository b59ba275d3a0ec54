"""Gate the tools of Claude Code and of the Claude Agent SDK, which run them themselves."""

from sayso.adapters.claude.sdk import hooks

__all__ = ["hooks"]
