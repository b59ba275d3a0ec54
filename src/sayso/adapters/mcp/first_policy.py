"""A first policy from a server's annotations, for a person to read before it is used."""

import re

from mcp import types

from sayso.adapters.mcp.address import Address
from sayso.adapters.mcp.upstream import Upstream
from sayso.agent.tool import usable_name
from sayso.core.text import one_line

# A policy's keys are globs: a tool named `*` must not speak for the others.
_LITERAL = re.compile(r"[\w./-]+", re.ASCII)
_HEADING = """\
# A starting policy for {server}, from what the server says about its own tools.
# Read it before you use it: a tool with `read_only = true` runs without asking.
# A tool that is not listed needs approval.
"""


async def draft(address: Address) -> str:
    async with Upstream(address) as upstream:
        _, tools = await upstream.tools()
    sections = map(_section, tools)
    return "\n".join([_HEADING.format(server=address.label), *sections])


def _section(tool: types.Tool) -> str:
    if not _LITERAL.fullmatch(tool.name) or usable_name(tool.name) != tool.name:
        return f"# '{one_line(tool.name, 60)}' is left out for its name, so it needs approval.\n"
    hints = tool.annotations or types.ToolAnnotations()
    if hints.read_only_hint and not hints.destructive_hint:
        outside = ", and reaches outside systems" if hints.open_world_hint else ""
        rule = f"read_only = true  # The server says that it only reads{outside}."
    elif hints.destructive_hint:
        rule = 'tier = "approve"  # The server says that it can destroy. Consider "human_only".'
    elif hints.destructive_hint is False:
        rule = 'tier = "approve"  # The server says that it writes, and destroys nothing.'
    else:
        rule = 'tier = "approve"  # The server does not say that it is harmless.'
    key = f'"{tool.name}"' if {".", "/"} & set(tool.name) else tool.name
    about = f"# {one_line(tool.description, 96)}\n" if tool.description else ""
    return f"{about}[tools.{key}]\n{rule}\n"
