"""Every command, and where it lives. Only the module of the one that is run is imported."""

from typing import NamedTuple


class Command(NamedTuple):
    target: str
    """This is `module:name` in this package, and names a function or a `parameters.Group`."""
    summary: str
    failure: int = 1
    """The exit status after an error. The hook's is 2, since any other lets the call through."""
    raw: bool = False
    """The target is `main(arguments) -> status`, which reads its own options."""


SECTIONS: dict[str, dict[str, Command]] = {
    "Start": {
        "demo": Command("demo:demo", "Watch a scripted agent ask for approval, and decide."),
        "check": Command("check:check", "List an agent's tools and tiers, and find mistakes."),
        "serve": Command("serve:serve", "Run the inbox and the JSON API."),
        "work": Command("work:work", "Run approved calls whose caller has gone."),
    },
    "Review": {
        "review": Command("review:review", "Decide what is waiting, one action at a time."),
        "list": Command("actions:list_actions", "List what needs a person, or other actions."),
        "show": Command("actions:show", "Show one action in full."),
        "timeline": Command("timeline:timeline", "Show a run from its request to its results."),
        "approve": Command("decisions:approve", "Approve an action, as it is or edited."),
        "reject": Command("decisions:reject", "Reject an action."),
        "complete": Command("decisions:complete", "Record a hand-off's result, or answer."),
        "resolve": Command("decisions:resolve", "Say whether an unknown action took effect."),
        "promote": Command("decisions:promote", "Take a run's staged calls live, in order."),
        "spot-check": Command("decisions:spot_check", "Check a call that ran by itself."),
        "cancel": Command("decisions:cancel", "Cancel an action, or all that a run has open."),
        "reassign": Command("decisions:reassign", "Give a waiting action another owner."),
        "move": Command("decisions:move", "Put a waiting action in another queue."),
        "extend": Command("decisions:extend", "Move a waiting action's deadline."),
        "lift": Command("decisions:lift", "Let a run use a tool again after its rejections."),
    },
    "Control": {
        "policy": Command("policy:app", "Apply, show and roll back policy files."),
        "grant": Command("controls:grants", "Let a tool run without asking, for a run or a time."),
        "pause": Command("controls:pause", "Stop one tool, one agent or everything."),
        "unpause": Command("controls:unpause", "End a pause."),
        "token": Command("token:app", "Create, list and revoke tokens."),
        "key": Command("key:key", "Check or rotate the key that encrypts secrets."),
        "migrate": Command("database:migrate", "Create the database's tables, or upgrade them."),
        "backup": Command("database:backup", "Copy the database to a private file."),
        "restore": Command("database:restore", "Fill a new database from a backup, paused."),
        "user": Command("user:app", "Invite and manage the people who sign in."),
    },
    "Learn": {
        "stats": Command("stats:stats", "Show approval rates and waiting times."),
        "advise": Command("advise:advise", "Suggest policy changes from past decisions."),
        "backtest": Command("backtest:backtest", "Try a policy file on past actions."),
        "judge": Command("judge:judge", "Ask the judge about an action, or show its prompt."),
        "audit": Command("audit:app", "Verify or export the audit log."),
        "purge": Command("audit:purge", "Erase the content of old actions."),
        "erase": Command("erase:erase", "Erase one person, one run or one tenant."),
    },
    "Connect": {
        "mcp": Command("mcp:mcp", "Put the gate in front of an MCP server."),
        "hook": Command("hook:main", "Gate a coding agent's tool calls.", failure=2, raw=True),
    },
}
COMMANDS = {name: command for section in SECTIONS.values() for name, command in section.items()}


def overview() -> str:
    lines = ["Usage: sayso COMMAND [OPTIONS]", "", "Keep people in control of what AI agents do."]
    for title, section in SECTIONS.items():
        lines += ["", f"{title}:"]
        lines += [f"  {name:<12}{command.summary}" for name, command in section.items()]
    lines += ["", "`sayso COMMAND --help` lists a command's options. New here? Try `sayso demo`."]
    return "\n".join(lines)
