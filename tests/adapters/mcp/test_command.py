"""`sayso mcp` as a process."""

import json
import os
import subprocess
import sys
import tomllib

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from sayso import Reviewer
from sayso.adapters.mcp.address import Address
from sayso.cli import main
from sayso.policy.loader import parse
from tests.adapters.mcp.conftest import OldServer, facts, fetched, until, words
from tests.deployment import Deployment
from tests.programs import ROOT, program
from tests.server.running import Running

EXAMPLE = ROOT / "examples" / "mcp_git.py"


@pytest.fixture
def start():
    processes = []

    def start(*arguments, **options):
        command = [sys.executable, "-m", "sayso", "mcp", *arguments]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        processes.append(subprocess.Popen(command, text=True, **pipes, **options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def send(process, method, id=None, **params):
    message = {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": id} if id else {})
    print(json.dumps(message), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline()) if id else None


def shake_hands(process, revision="2025-06-18"):
    client = {"name": "test", "version": "1"}
    reply = send(
        process, "initialize", 1, protocolVersion=revision, capabilities={}, clientInfo=client
    )
    send(process, "notifications/initialized")
    assert reply["result"]["protocolVersion"] == revision


def test_paths_are_judged_against_the_project(start, shop, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/up").symlink_to("..")
    (tmp_path / "policy.toml").write_text('[tools.save]\nauto_if = "in_project(args.path)"')
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    shop.offer_all([{"name": "save", "inputSchema": schema}], {"save": {"result": {"content": []}}})
    options = ("--url", "a.db", "--policy", "policy.toml", "--project", "app", "--wait", "0")
    process = start(*options, "--", *shop.command, cwd=tmp_path)
    shake_hands(process)

    def waits(path):
        reply = send(process, "tools/call", path, name="save", arguments={"path": path})
        return reply["result"].get("_meta", {}).get("sayso/action", {}).get("status") == "pending"

    assert [waits(path) for path in ("app/a", "a", "app/up/a")] == [False, True, True]


def test_with_the_git_server_a_status_passes_a_commit_happens_once_and_a_reset_never():
    program("git")
    done = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=True)
    lines = done.stdout.splitlines()
    assert [line.partition(".")[0] for line in (*lines[:3], *lines[-5:-2])] == [
        "git_status: succeeded",
        "git_commit: pending",
        "git_commit: pending",
        "sayso_result: succeeded",
        "git_reset: pending",
        "sayso_result: rejected",
    ]
    assert lines[-2:] == ["Commits: 1", "Still staged: second.txt"]


def test_by_default_the_store_is_outside_the_tree_and_stdout_is_the_protocol_s(
    shop, start, tmp_path
):
    tree = tmp_path / "tree"
    tree.mkdir()
    (tmp_path / "policy.toml").write_text("[tools.balnce]\nread_only = true")
    process = start("--policy", "../policy.toml", "--wait", "0", "--", *shop.command, cwd=tree)
    shake_hands(process, "2024-11-05")
    print("not JSON", file=process.stdin)
    reply = send(process, "tools/call", 2, name="refund", arguments={"amount": 1})
    reply = reply if reply["id"] else json.loads(process.stdout.readline())
    assert "waiting for a person" in reply["result"]["content"][0]["text"]
    assert send(process, "shop/refund", 3)["error"]["code"] == -32601
    output, log = process.communicate()
    assert (process.returncode, output, os.listdir(tree)) == (0, "", [])
    assert "[APPROVAL NEEDED]" in log
    assert "[tools.balnce] names none of the server's tools. Did you mean 'balance'?" in log
    assert len(Reviewer("lead", url=tmp_path / "state/sayso/mcp.db").pending()) == 1


@pytest.mark.anyio
async def test_a_proxy_that_is_killed_mid_call_leaves_unknown_and_no_second_run(shop, start, clock):
    shop.deployment.apply('[tools.slow]\ntier = "auto"')
    process = start("--url", shop.deployment.url, "--wait", "0", "--", *shop.command)
    shake_hands(process)
    send(process, "tools/call", 2, name="slow")
    await until(lambda: shop.effects)
    process.kill()
    process.wait()
    (action,) = shop.reviewer.actions()
    clock.advance(action.deadline + 1 - clock())
    async with shop.client() as client:
        again = facts(await client.call_tool("slow"))
    assert (again["id"], again["status"], shop.effects) == (action.id, "unknown", [("slow", {})])


@pytest.mark.anyio
async def test_a_proxy_that_is_told_to_stop_finishes_its_call_and_ends_its_server(shop, start):
    shop.deployment.apply('[tools.slow]\ntier = "auto"')
    process = start("--url", shop.deployment.url, "--wait", "0", "--", *shop.command)
    shake_hands(process)
    send(process, "tools/call", 2, name="slow")
    process.terminate()
    (shop.folder / "go").touch()
    assert process.wait() == 0
    assert [action.status for action in shop.reviewer.actions()] == ["succeeded"]
    with pytest.raises(ProcessLookupError):
        os.kill(int((shop.folder / "pid").read_text()), 0)


@pytest.mark.anyio
@pytest.mark.parametrize("store", ["database", "server"])
async def test_over_http_only_the_agent_s_token_gets_in(store, start, tmp_path):
    deployment = Deployment(str(tmp_path / "sayso.db"), None, tmp_path)
    shop = OldServer(deployment, tmp_path / "shop")
    with Running(deployment.url) as server:
        token = server.token("agent", "shop")
        direct, served = [deployment.url, "--name", "shop"], [server.url, "--token", token]
        options = [
            "--port",
            "0",
            "--origin",
            "https://desk.example",
            "--wait",
            "0",
            "--url",
            *(served if store == "server" else direct),
        ]
        process = start(*options, "--", *shop.command)
        url = next(line for line in process.stderr if "Listening" in line).split()[-1]
        async with httpx2.AsyncClient(trust_env=False, verify=False, timeout=60) as http:
            for wrong, status in [
                (None, 401),
                (token[:-4] + "zzzz", 401),
                (server.token("agent", "another"), 403),
                (server.token("reviewer", "shop"), 403),
            ]:
                headers = {"authorization": f"Bearer {wrong}"} if wrong else {}
                assert (await http.post(url, json={}, headers=headers)).status_code == status

            http.headers["authorization"] = f"Bearer {token}"
            rebound = {"origin": "http://evil.example", "host": "evil.example"}
            for headers in (rebound, {"origin": "null"}, {"origin": "http://localhost.example:1"}):
                assert (await http.post(url, json={}, headers=headers)).status_code == 403
            http.headers["origin"] = "https://desk.example" if store == "server" else url[:-4]
            async with Client(streamable_http_client(url, http_client=http), mode="legacy") as old:
                waiting = await old.call_tool("refund", {"amount": 340})
            async with Client(streamable_http_client(url, http_client=http)) as new:
                assert facts(await new.call_tool("refund", {"amount": 340})) == facts(waiting)
                shop.reviewer.approve(facts(waiting)["id"])
                assert words(await fetched(new, waiting)) == "refund done"
        process.terminate()
        assert process.wait() == 0
    assert shop.effects == [("refund", {"amount": 340})]
    deployment.close()


def test_init_writes_a_policy_in_which_no_tool_speaks_for_another(shop, tmp_path, capfd):
    path = tmp_path / "policy.toml"
    schema, reads = {"type": "object"}, {"readOnlyHint": True}
    odd = [
        {"name": "*", "inputSchema": schema, "annotations": reads},
        {"name": "a.b", "inputSchema": schema, "description": "x\n[tools.z]\nread_only = true"},
    ]
    (shop.folder / "tools.json").write_text(json.dumps(odd))
    assert main(["mcp", "--init", "--policy", str(path), "--", *shop.command]) == 0
    written = path.read_text()
    rules = tomllib.loads(written)["tools"]
    assert [name for name, rule in rules.items() if rule != {"tier": "approve"}] == ["balance"]
    assert parse(written).tools["a.b"].tier == "approve"

    path.write_text("# mine")
    assert main(["mcp", "--init", "--policy", str(path), "--", *shop.command]) == 1
    assert path.read_text() == "# mine"
    assert main(["mcp", "--init", "--", *shop.command]) == 0
    assert capfd.readouterr().out == written


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Name the MCP server"),
        ("-- /no/such/server", "Cannot reach the MCP server server"),
        ("--wait soon -- true", "not a length of time"),
        ("--policy missing.toml -- true", "Cannot read the policy file"),
        ("--policy= -- true", "Cannot read the policy file"),
        ("--url http://127.0.0.1:9 --policy p.toml -- true", "policy apply FILE --agent NAME"),
        ("--url http://127.0.0.1:9 -- true", "needs a token"),
        ("--port 0 -- true", "Pass --name"),
        ("--sign-in -- true", "needs a server's URL"),
        ("--scope a -- true", "goes with --sign-in"),
        ("--header A:b -- true", "given by its URL"),
        ("--header nonsense -- http://127.0.0.1:9", "Name: value"),
        ("-- http://127.0.0.1:9 more", "Nothing can follow"),
    ],
)
def test_bad_usage_gets_one_line(arguments, cause, capfd):
    assert main(["mcp", *arguments.split()]) == 1
    output, log = capfd.readouterr()
    assert (output, len(log.splitlines())) == ("", 1)
    assert cause in log


def test_a_missing_extra_names_its_install_command():
    hidden = "import sys, sayso.cli; sys.modules['mcp'] = None; sayso.cli.main(['mcp', 'true'])"
    done = subprocess.run([sys.executable, "-c", hidden], capture_output=True, text=True)
    assert "pip install" in done.stderr
    assert "[mcp]" in done.stderr


def test_one_command_is_another_agent_in_another_folder_or_environment(monkeypatch, tmp_path):
    address = Address.read(["npx", "-y", "@scope/server-db", "postgresql://app:hunter2@db/app"])
    first = address.agent
    assert first.startswith("server-db-")
    assert "hunter2" not in first
    monkeypatch.setenv("TERM_SESSION_ID", "another terminal")
    assert address.agent == first
    monkeypatch.setenv("DATABASE", "production")
    second = address.agent
    monkeypatch.chdir(tmp_path)
    assert len({first, second, address.agent}) == 3
