"""Helpers for a plain tool loop. They read SDK objects and dicts alike, and import no SDK."""

from sayso.adapters.loop.chat import ChatFormat
from sayso.adapters.loop.messages import MessagesFormat
from sayso.adapters.loop.responses import ResponsesFormat
from sayso.adapters.loop.tools import LoopTools
from sayso.adapters.loop.turn import Turn

__all__ = ["AnthropicTools", "ChatTools", "ResponsesTools", "Turn"]


class ChatTools(LoopTools):
    """A run's tools for OpenAI Chat Completions, and for any endpoint that speaks it."""

    _format = ChatFormat()


class ResponsesTools(LoopTools):
    """A run's tools for OpenAI Responses."""

    _format = ResponsesFormat()


class AnthropicTools(LoopTools):
    """A run's tools for Anthropic Messages."""

    _format = MessagesFormat()
