"""`sayso policy`."""

from pathlib import Path
from typing import Annotated

from sayso.cli import complain, options
from sayso.cli.card import moment
from sayso.cli.options import As, Json, Token, Url
from sayso.cli.parameters import Argument, Group, Option
from sayso.cli.screen import say, table
from sayso.connect import is_server, resolve
from sayso.core.errors import NotFound, PolicyError, UsageError
from sayso.core.text import one_line
from sayso.policy.loader import located, parse, read_text, run_examples
from sayso.policy.model import PolicyVersion
from sayso.policy.references import undefined_in_file
from sayso.requests.accounts import CheckReviewers
from sayso.requests.policies import ApplyPolicy, PoliciesInForce, PolicyHistory, RollBack
from sayso.requests.protocol import Service

app = Group("Apply, test, show and roll back policy files.")
PRESETS = Path(__file__).parents[1] / "policy" / "presets"
Whose = Annotated[
    str | None,
    Option("--agent", metavar="NAME", help="One agent's own policy, not the operator's."),
]
Version = Annotated[int | None, Argument(metavar="[VERSION]")]


@app.command()
def apply(
    file: Annotated[str, Argument(metavar="FILE")],
    agent: Whose = None,
    secrets: Annotated[
        bool, Option(help="Require the channels' secrets here, or on the server.")
    ] = True,
    as_json: Json = False,
    url: Url = None,
    token: Token = None,
    name: As = None,
) -> None:
    """Check a policy file, and put it in force as a new version."""
    text = read_text(file)
    if is_server(resolve(url)):
        parse(text, file)
    else:
        _check_here(text, file, secrets, agent)
    service = options.operator(url, token, name, create=True)
    for warning in service.ask(CheckReviewers(text, file)):
        complain(warning)
    before = {version.agent: version for version in service.ask(PoliciesInForce())}
    version = service.ask(ApplyPolicy(text, file, agent, check_secrets=secrets))
    if as_json:
        options.print_json(version)
    elif agent in before and version.number == before[agent].number:
        say(f"Nothing changed: {file} is in force already, as version {version.number}.")
    else:
        say(
            (f"Version {version.number} is in force", "green"),
            f" for {_whom(version)} in {service.url}",
        )


def _check_here(text: str, file: str, secrets: bool, agent: str | None) -> None:
    """Check the file before the database is opened, so that a bad file creates none."""
    from sayso.service.policies.versions import checked

    policy = checked(text, file, secrets=False, names=None if agent else undefined_in_file)
    run_examples(policy, text, file)
    try:
        checked(text, file, secrets=secrets, names=None)
    except PolicyError as error:
        raise PolicyError(f"{error} If another process delivers, pass --no-secrets.") from None


@app.command("test")
def try_examples(file: Annotated[str, Argument(metavar="FILE")], as_json: Json = False) -> None:
    """Check that each example call in a policy file gets its verdict. It needs no store."""
    from sayso.policy import examples

    text = read_text(file)
    policy = parse(text, file)
    count, failed = len(list(examples.cases(policy))), list(examples.failures(policy))
    if not count:
        raise PolicyError(f"{file} has no examples. Add a table such as [tools.NAME.examples].")
    lines = located(failed, text, file)
    if as_json:
        options.print_json({"examples": count, "failed": len(failed), "failures": lines})
    else:
        for line in lines:
            say((line, "red"))
        say((f"{count - len(failed)} of {count} examples pass.", "red" if failed else "green"))
    raise SystemExit(bool(failed))


@app.command()
def preset(name: Annotated[str, Argument(metavar="claude|filesystem|git|sql")]) -> None:
    """Print a policy to start from, for Claude Code or a kind of MCP server."""
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    if name not in presets:
        listed = ", ".join(presets)
        raise UsageError(f"There is no preset '{one_line(name, 40)}'. The presets are: {listed}.")
    options.print_file(presets[name].read_text(encoding="utf-8"))


@app.command()
@options.as_operator
def show(
    service: Service, number: Version = None, agent: Whose = None, as_json: Json = False
) -> None:
    """Print the policy in force, or one version. The output is a policy file."""
    if number is not None:
        found = [version for version in service.ask(PolicyHistory()) if version.number == number]
        if not found:
            raise NotFound(f"There is no version {number}. `sayso policy history` lists them.")
    else:
        in_force = service.ask(PoliciesInForce())
        found = [version for version in in_force if version.agent == agent]
        if others := [v.agent for v in in_force if v.agent and agent is None]:
            complain(f"These agents have their own policy, see --agent: {', '.join(others)}.")
    if as_json:
        options.print_json(found[0] if found else None)
    elif not found:
        say(f"# {f'{agent} has no policy of its own' if agent else 'No policy is applied'}.")
    else:
        complain(f"Version {found[0].number}, for {_whom(found[0])}.")
        options.print_file(found[0].text)


@app.command()
@options.as_operator
def history(service: Service, as_json: Json = False) -> None:
    """List every version, oldest first."""
    versions = service.ask(PolicyHistory())
    in_force = {version.number for version in service.ask(PoliciesInForce())}

    def remark(version: PolicyVersion) -> str:
        restores = f"restores {version.restores}" if version.restores else ""
        current = "in force" if version.number in in_force else ""
        return ", ".join(filter(None, (current, restores)))

    if as_json:
        options.print_json(versions)
    elif versions:
        rows = (
            (v.number, moment(v.applied_at), v.applied_by, _whom(v), remark(v)) for v in versions
        )
        table(("version", "applied", "by", "for", ""), rows)
    else:
        say("No policy has been applied.")


@app.command()
@options.as_named_operator
def rollback(
    service: Service, number: Version = None, agent: Whose = None, as_json: Json = False
) -> None:
    """Put an earlier version in force again. By default, the one before the present one."""
    version = service.ask(RollBack(number, agent))
    if as_json:
        options.print_json(version)
    else:
        restores = f" It restores version {version.restores}." if version.restores else ""
        say((f"Version {version.number} is in force", "green"), f" for {_whom(version)}.{restores}")


def _whom(version: PolicyVersion) -> str:
    return f"the agent {version.agent}" if version.agent else "all agents"
