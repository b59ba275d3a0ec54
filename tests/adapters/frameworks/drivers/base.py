from typing import NamedTuple

RUN = "ticket-1"


class Reply(NamedTuple):
    text: str | None
    """None if the run is suspended."""
    waiting: list[str]


class Driver:
    """`say(text)` sends a user message, `resume()` wakes a suspended run; both give a `Reply`.

    `as_tool(name)` makes the agent a tool of another, and `in_a_function(name)` makes a function
    that runs it with no adapter of its own. Without a `gate`, the agent has no adapter either.
    """

    run_id = RUN
    mcp_url = None
    on_behalf_of = None
    tenant = None

    def __init__(self, gate, script, functions, folder, mode="sync", **options):
        self.gate = gate
        self.script = script
        self.functions = functions
        self.folder = folder
        self.mode = mode
        self.options = options
        folder.mkdir(exist_ok=True)

    def carry_on(self):
        """Resume from the latest history, which may have gone past the suspension."""
        return self.resume()
