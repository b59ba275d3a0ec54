"""`sayso mcp`. Standard output belongs to the protocol, so all else goes to standard error."""

import asyncio
import gc
import os
import socket
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import click

from sayso.agent.console_notices import command
from sayso.agent.gate import Gate
from sayso.cli import complain, options
from sayso.cli.parameters import Argument, Option
from sayso.cli.waits import waiting_time
from sayso.connect import is_server, resolve
from sayso.core.errors import UsageError
from sayso.core.ids import checked_name
from sayso.core.text import one_line, suggestion
from sayso.requests.actions import WhoAmI

if TYPE_CHECKING:
    from sayso.adapters.mcp.address import Address


def mcp(
    server: Annotated[
        list[str] | None,
        Argument(metavar="-- COMMAND…", help="The MCP server's command, or its URL."),
    ] = None,
    url: Annotated[
        str | None,
        Option(
            "--url",
            metavar="URL",
            help="A SQLite path, postgresql://… or a sayso server's https://… "
            "[default: SAYSO_URL, else ~/.local/state/sayso/mcp.db]",
        ),
    ] = None,
    token: options.Token = None,
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="Without one, every tool needs approval.")
    ] = None,
    init: Annotated[
        bool,
        Option("--init", help="Write a starting policy to --policy, or print it, and exit."),
    ] = False,
    name: Annotated[
        str | None,
        Option(
            metavar="AGENT",
            help="The agent that stands for this server. Give each server its own. "
            "[default: the token's agent, else from the command, its folder and its environment]",
        ),
    ] = None,
    wait: Annotated[
        str, Option(metavar="TIME", help='How long a call is held before "waiting".')
    ] = "3s",
    run: Annotated[
        str | None,
        Option(metavar="ID", help="The run of all calls. [default: ends after a quiet hour]"),
    ] = None,
    project: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            type=click.Path(exists=True, file_okay=False, path_type=Path),
            help="The folder that `in_project` and `is_routine` keep to.",
        ),
    ] = None,
    reasoning: Annotated[
        bool, Option(help="Add an optional `reasoning` argument to each tool.")
    ] = True,
    header: Annotated[
        list[str] | None,
        Option(metavar="'NAME: VALUE'", help="For the server's URL. $VARIABLES are filled."),
    ] = None,
    sign_in: Annotated[
        bool, Option("--sign-in", help="Sign in to the server's URL in a browser, and exit.")
    ] = False,
    scope: Annotated[
        list[str] | None,
        Option("--scope", metavar="SCOPE", help="With --sign-in: ask for this one too."),
    ] = None,
    sign_out: Annotated[
        bool, Option("--sign-out", help="Revoke and delete that sign-in, and exit.")
    ] = False,
    port: Annotated[
        int | None,
        Option(metavar="PORT", help="Serve Streamable HTTP, to this agent's token only."),
    ] = None,
    host: Annotated[str, Option(metavar="HOST", help="With --port.")] = "127.0.0.1",
    origin: Annotated[
        list[str] | None,
        Option(metavar="URL", help="With --port: an Origin to accept, besides loopback."),
    ] = None,
) -> None:
    """Put the gate in front of an MCP server: sayso mcp [OPTIONS] -- COMMAND…"""
    from sayso.adapters.mcp.address import Address
    from sayso.adapters.mcp.agent import gate_for

    address = Address.read(server or (), header or (), name or "")
    if scope and not sign_in:
        raise UsageError("--scope goes with --sign-in.")
    if sign_in + sign_out + init > 1:
        raise UsageError("Give one of --sign-in, --sign-out and --init at a time.")
    _import_sdk()
    if sign_in or sign_out:
        return asyncio.run(_sign_in(address, scope or []) if sign_in else _sign_out(address))
    if init:
        return _write_policy(address, policy)
    patience, store = waiting_time(wait), resolve(_default_store() if url is None else url)
    if is_server(store) and policy is not None:
        raise UsageError(
            "An agent's token cannot apply a policy, so --policy does not go with a server's URL. "
            "Have an admin run `sayso policy apply FILE --agent NAME`."
        )
    if name is None and port is not None and not is_server(store):
        raise UsageError("Pass --name with the agent whose token the clients will send.")
    if run is not None:
        checked_name("run id", run)
    gate = gate_for(address, name=name, url=store, token=token, policy=policy)
    gate.service.ask(WhoAmI())
    listener = None
    if port is not None:
        from sayso.server.listener import listen

        listener = listen(host, port)
    # Clients often start a server in `/`, so the working directory is no default for the project.
    folders = None
    if project is not None:
        home = os.path.expanduser("~")
        folders = {"project": os.path.abspath(project), "cwd": os.getcwd(), "home": home}
    return asyncio.run(
        _serve(gate, address, listener, origin or [], patience, run, folders, reasoning)
    )


def _import_sdk() -> None:
    """Clients time out on a slow start, and collecting garbage takes two fifths of this import."""
    gc.disable()
    try:
        import_module("sayso.adapters.mcp.transports")
        gc.freeze()
    finally:
        gc.enable()


def _default_store() -> str:
    from sayso.adapters.mcp.address import state_folder

    if url := os.environ.get("SAYSO_URL"):
        return url
    folder = state_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot create {folder}: {error.strerror}. Pass --url.") from None
    return str(folder / "mcp.db")


async def _sign_in(address: "Address", scopes: list[str]) -> None:
    from sayso.adapters.mcp.sign_in import SignIn
    from sayso.adapters.mcp.upstream import Upstream

    await SignIn(address).begin(" ".join(scopes).split())
    async with Upstream(address) as upstream:
        _, tools = await upstream.tools()
    complain(f"Signed in to {address.label}, which offers {len(tools)} tool(s).")


async def _sign_out(address: "Address") -> None:
    from sayso.adapters.mcp.sign_in import SignIn

    revoked = await SignIn(address).end()
    rest = "and revoked" if revoked else "but the server did not confirm that they are revoked"
    complain(f"Signed out of {address.label}. The tokens are deleted, {rest}.")


def _write_policy(address: "Address", path: Path | None) -> None:
    from sayso.adapters.mcp.first_policy import draft

    text = asyncio.run(draft(address))
    if path is None:
        return print(text, end="")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return complain(f"Wrote {path}. Read it before you use it: the server wrote its own hints.")


async def _serve(
    gate: Gate,
    address: "Address",
    listener: socket.socket | None,
    origins: list[str],
    wait: float,
    run_id: str | None,
    folders: dict[str, str] | None,
    reasoning: bool,
) -> None:
    from sayso.adapters.mcp import transports
    from sayso.adapters.mcp.proxy import proxy

    known = transports.waiting_client() if listener is None else frozenset()
    async with proxy(
        gate, address, wait=wait, run_id=run_id, folders=folders, reasoning=reasoning, known=known
    ) as server:
        _report_unused_rules(gate)
        review = command("review", "--url", gate.service.url)
        complain(f"Gating {len(gate.tools)} tool(s) as the agent {gate.name}. Review: {review}")
        if listener is None:
            input_ended = await transports.over_stdio(server)
        else:
            from sayso.server.listener import address as url_of

            complain(f"Listening on {url_of(listener)}{transports.PATH}")
            await transports.over_http(server, gate, listener, origins)
    if listener is None and not input_ended:
        os._exit(0)  # An ordinary exit would wait for the thread that reads standard input.


def _report_unused_rules(gate: Gate) -> None:
    from sayso.policy.loader import parse

    for pattern in parse(gate.policy_text).tools if gate.policy_text is not None else ():
        if not any(name == pattern or fnmatchcase(name, pattern) for name in gate.tools):
            complain(
                f"{gate.policy_file}: [tools.{one_line(pattern)}] names none of the server's tools."
                f"{suggestion(pattern, gate.tools)}"
            )
