"""The proxy's guarantees, with the official client in front and a real process behind."""

import asyncio
import contextlib
import json
import os
import signal

import pytest
from mcp.shared.exceptions import MCPError

from sayso import SaysoError
from sayso.adapters.mcp.address import Address
from sayso.adapters.mcp.agent import gate_for
from sayso.adapters.mcp.sessions import QUIET
from sayso.core.errors import EditRefused, StoreUnavailable
from sayso.requests.calls import Propose
from sayso.service.local import LocalService
from tests.adapters.mcp.conftest import OldServer, facts, fetched, until, words
from tests.deployment import Deployment

pytestmark = pytest.mark.anyio
REFUND = ("refund", {"amount": 340})


async def asked(client, name, arguments=None):
    result = await client.call_tool(name, arguments)
    assert facts(result)["status"] == "pending", words(result)
    return facts(result)["id"]


async def test_a_call_waits_runs_on_approval_and_a_retry_gets_its_result(any_shop):
    shop = any_shop
    async with shop.client() as client:
        waiting = await client.call_tool("refund", {"amount": 340, "reasoning": "It was broken."})
        id = facts(waiting)["id"]
        how = f'To get the result, call sayso_result with {{"id": "{id}"}}.'
        assert words(waiting).splitlines()[-1] == how
        assert await asked(client, "refund", {"amount": 340, "reasoning": "Again."}) == id
        assert [(a.id, a.reasoning) for a in shop.reviewer.pending()] == [(id, "It was broken.")]
        assert shop.effects == []
        assert shop.reviewer.card(id).tool.server.endswith("_server.py")

        shop.reviewer.approve(id)
        await shop.reaches(id, "succeeded")
        joined = await client.call_tool(*REFUND)
        assert (facts(joined)["id"], words(joined), joined.is_error) == (id, "refund done", False)
        assert words(await client.call_tool("sayso_result", {"id": id})) == "refund done"
    assert shop.effects == [REFUND]


async def test_a_read_only_hint_lets_nothing_through_until_the_policy_agrees(shop):
    async with shop.client(wait=0) as client:
        await asked(client, "balance")
        shop.deployment.apply("[tools.balance]\nread_only = true")
        assert words(await client.call_tool("balance", {"again": True})) == "balance done"


async def test_a_decision_within_the_wait_answers_the_call_itself(shop):
    async with shop.client(wait=60) as client:
        call = asyncio.create_task(client.call_tool(*REFUND))
        shop.reviewer.approve((await until(shop.reviewer.pending))[0].id)
        assert words(await call) == "refund done"


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_clients_accept_every_answer_of_a_tool_with_an_output_schema(shop, mode):
    shop.deployment.apply('[tools.invoice]\nhuman_only_if = "args.amount > 500"')
    async with shop.client(mode=mode) as client:
        id = await asked(client, "invoice", {"amount": 340})
        assert not (await client.call_tool("sayso_result", {"id": id})).is_error
        shop.reviewer.approve(id)
        await shop.reaches(id, "succeeded")
        paid = await client.call_tool("invoice", {"amount": 340})
        assert (paid.structured_content, paid.is_error) == ({"paid": 340}, False)

        handed = await client.call_tool("invoice", {"amount": 900})
        shop.reviewer.complete(facts(handed)["id"], result="Paid by hand.")
        by_hand = await client.call_tool("invoice", {"amount": 900})
        assert "Paid by hand." in words(by_hand)
        assert "This succeeded" in words(by_hand)
    assert shop.effects == [("invoice", {"amount": 340})]


@pytest.mark.parametrize("gives_up", ["the proxy", "the client"])
async def test_a_slow_call_outlives_its_request_and_is_not_run_again(shop, gives_up):
    shop.deployment.apply('[tools.slow]\ntier = "auto"')
    async with shop.client(wait=0 if gives_up == "the proxy" else 60, mode="legacy") as client:
        call = asyncio.create_task(client.call_tool("slow"))
        await until(lambda: shop.effects)
        if gives_up == "the proxy":
            assert facts(await call)["status"] == "running"
        else:
            call.cancel()
            await asyncio.wait([call])
            await client.list_tools()  # the cancellation has arrived before this does
        (action,) = shop.reviewer.actions()
        (shop.folder / "go").touch()
        await shop.reaches(action.id, "succeeded")
        again = await client.call_tool("slow")
        assert (facts(again)["id"], words(again)) == (action.id, "slow done")
    assert shop.effects == [("slow", {})]


async def test_a_client_that_times_out_first_joins_by_retrying(shop):
    async with shop.client(wait=60, mode="legacy") as client:
        with pytest.raises(MCPError, match="timed out"):
            await client.call_tool(*REFUND, read_timeout_seconds=0.05)
        (action,) = await until(shop.reviewer.pending)
        shop.reviewer.approve(action.id)
        assert facts(await client.call_tool(*REFUND))["id"] == action.id
    assert shop.effects == [REFUND]


async def test_identical_calls_made_at_once_run_once_and_the_model_is_told_so(shop):
    shop.deployment.apply('[tools.slow]\ntier = "auto"')
    async with shop.client(wait=60) as client:
        both = asyncio.gather(client.call_tool("slow"), client.call_tool("slow"))
        await until(lambda: shop.effects)
        (action,) = shop.reviewer.actions()
        await until(
            lambda: "joined" in [e.event.type for e in shop.reviewer.card(action.id).events]
        )
        (shop.folder / "go").touch()
        plain, noted = sorted(map(words, await both))
        assert (plain, len(shop.effects)) == ("slow done", 1)
        assert noted.startswith("slow done An identical call was made at the same time.")
        assert words(await client.call_tool("slow")) == "slow done"
    assert len(shop.effects) == 2


async def test_two_proxies_run_an_approved_call_once_and_both_get_its_result(any_shop):
    async with any_shop.client() as one, any_shop.client() as other:
        first, second = await asyncio.gather(one.call_tool(*REFUND), other.call_tool(*REFUND))
        assert facts(first)["id"] == facts(second)["id"]
        any_shop.reviewer.approve(facts(first)["id"])
        results = await asyncio.gather(fetched(one, first), fetched(other, second))
    assert [words(result) for result in results] == ["refund done"] * 2
    assert any_shop.effects == [REFUND]


async def test_the_edit_runs_and_the_model_is_told(shop):
    shop.deployment.apply('[tools.refund]\nhuman_only_if = "args.amount > 500"')
    async with shop.client() as client:
        waiting = await client.call_tool(*REFUND)
        for amount in (5000, "abc"):
            with pytest.raises(EditRefused):
                shop.reviewer.approve(facts(waiting)["id"], arguments={"amount": amount})
        shop.reviewer.approve(facts(waiting)["id"], arguments={"amount": 200})
        told = words(await fetched(client, waiting))
        assert "changed amount from 340 to 200" in told
        assert told.endswith("refund done")
        again = shop.reviewer.get(await asked(client, *REFUND))
        assert "edited the same call before" in " ".join([again.rule, *again.notes])
    assert shop.effects == [("refund", {"amount": 200})]


async def test_two_rejections_block_the_tool_across_restarts_until_a_quiet_hour(shop, clock):
    for amount in (1, 2):
        async with shop.client() as client:
            shop.reviewer.reject(await asked(client, "refund", {"amount": amount}))
            told = await client.call_tool("refund", {"amount": amount})
            assert told.is_error
            assert "A person rejected this" in words(told)
        clock.advance(QUIET - 60)
    async with shop.client() as client:
        blocked = await client.call_tool(*REFUND)
        assert (facts(blocked)["status"], facts(blocked)["stop"]) == ("blocked", True)
        assert "Tell the user" in words(blocked)
        other = await client.call_tool(*REFUND, meta={"sayso/run": "another conversation"})
        assert facts(other)["status"] == "pending"
        clock.advance(QUIET)
        await asked(client, *REFUND)
    assert shop.effects == []


async def test_a_restart_keeps_the_deadline_and_runs_what_was_approved_meanwhile(shop, clock):
    shop.deployment.apply('[tools.refund]\ntimeout = "1d"')
    async with shop.client() as client:
        id = await asked(client, *REFUND)
    deadline = shop.reviewer.get(id).deadline
    clock.advance(3 * QUIET)
    async with shop.client() as client:
        assert await asked(client, *REFUND) == id
    assert shop.reviewer.get(id).deadline == deadline
    shop.reviewer.approve(id)
    async with shop.client():
        await shop.reaches(id, "succeeded")
    clock.advance(12 * QUIET)
    async with shop.client() as client:
        assert facts(await client.call_tool(*REFUND))["id"] == id
    assert shop.effects == [REFUND]


async def test_silence_expires_a_call(shop, clock):
    async with shop.client() as client:
        await asked(client, *REFUND)
        clock.advance(1801)
        assert facts(await client.call_tool(*REFUND))["code"] == "APPROVAL_TIMEOUT"
    assert shop.effects == []


async def test_a_grant_holds_for_its_own_server_and_never_over_a_rejection(shop, tmp_path):
    namesake = OldServer(shop.deployment, tmp_path / "namesake")
    async with shop.client(wait=0) as client, namesake.client() as other:
        refused = shop.reviewer.get(await asked(client, "delete", {"id": 1}))
        shop.reviewer.grant(refused.agent, "delete", duration="1h")
        assert words(await fetched(client, await client.call_tool("delete"))) == "delete done"
        await asked(other, "delete")
        assert "no action" in words(await other.call_tool("sayso_result", {"id": refused.id}))

        shop.reviewer.reject(refused.id)
        assert facts(await client.call_tool("delete", {"id": 1}))["status"] == "rejected"
        await asked(client, "delete", {"id": 1})
    assert (shop.effects, namesake.effects) == ([("delete", {})], [])


async def test_servers_that_share_a_token_never_run_each_other_s_calls(tmp_path):
    with contextlib.closing(Deployment(str(tmp_path / "s.db"), None, tmp_path, http=True)) as both:
        staging, production = (
            OldServer(both, tmp_path / "staging"),
            OldServer(both, tmp_path / "production"),
        )
        token = both.token("agent", "shop")

        def client_of(shop):
            address = Address.read(shop.command)
            return shop.client(gate=gate_for(address, name=None, url=both.url, token=token))

        async with client_of(staging) as client:
            trial = await asked(client, *REFUND)
        staging.reviewer.approve(trial)
        async with client_of(production) as client:
            real = await client.call_tool(*REFUND)
            assert facts(real)["id"] != trial
            production.reviewer.approve(facts(real)["id"])
            await fetched(client, real)
        assert staging.reviewer.get(trial).status == "approved"
        async with client_of(staging):
            await staging.reaches(trial, "succeeded")
        assert {action.agent for action in staging.reviewer.actions()} == {"shop"}
    assert staging.effects == production.effects == [REFUND]


async def test_a_server_that_dies_mid_call_gives_unknown_and_is_started_again(shop):
    shop.deployment.apply('[tools."*"]\ntier = "auto"')
    async with shop.client(wait=60) as client:
        lost = await client.call_tool("crash")
        assert (facts(lost)["status"], lost.is_error) == ("unknown", True)
        assert facts(await client.call_tool("crash")) == facts(lost)
        assert words(await client.call_tool(*REFUND)) == "refund done"
    assert shop.effects == [("crash", {}), REFUND]


async def test_a_server_that_died_while_a_call_waited_is_started_for_it(shop):
    async with shop.client() as client:
        waiting = await client.call_tool(*REFUND)
        os.kill(int((shop.folder / "pid").read_text()), signal.SIGKILL)
        # The process is gone a moment before the proxy hears. A call in between returns to pending.
        await until(shop.front._upstream._connection.ended.is_set)
        shop.reviewer.approve(facts(waiting)["id"])
        assert words(await fetched(client, waiting)) == "refund done"


async def test_an_approved_call_goes_back_to_its_reviewer_while_the_server_is_down(shop):
    async with shop.client() as client:
        waiting = await client.call_tool(*REFUND)
        id = facts(waiting)["id"]
        (shop.folder / "broken").touch()
        shop.reviewer.approve(id)
        await shop.reaches(id, "pending")
        assert "did not list its tools" in shop.reviewer.get(id).rule
        (shop.folder / "broken").unlink()
        shop.reviewer.approve(id)
        assert words(await fetched(client, waiting)) == "refund done"
    assert shop.effects == [REFUND]


async def test_after_an_error_result_the_same_call_goes_to_a_person(shop):
    shop.deployment.apply('[tools.decline]\ntier = "auto"')
    async with shop.client() as client:
        failed = await fetched(client, await client.call_tool("decline"))
        assert (facts(failed)["code"], failed.is_error) == ("TOOL_MAY_HAVE_RUN", True)
        assert "decline done" in words(failed)
        await asked(client, "decline")
        shop.deployment.apply("[tools.decline]\nread_only = true")
        read = await client.call_tool("decline", {"other": 1})
        assert (words(read), read.is_error) == ("decline done", True)


@pytest.mark.parametrize("noticed", [True, False])
async def test_a_tool_whose_schema_changed_after_the_proposal_does_not_run(shop, noticed):
    async with shop.client() as client:
        waiting = await client.call_tool(*REFUND)
        shop.offer("refund", {"amount": {"type": "number", "description": "Now in cents."}})
        if noticed:
            await client.list_tools()
        shop.reviewer.approve(facts(waiting)["id"])
        result = await fetched(client, waiting)
    assert facts(result)["status"] == "blocked"
    assert "changed" in words(result)
    assert shop.effects == []


async def test_a_model_s_mistakes_page_nobody(shop):
    async with shop.client() as client:
        for name, arguments, told in [
            ("refnud", {}, "Did you mean 'refund'?"),
            ("refund", {"amount": "900"}, "not of type 'number'"),
            ("refund", {"note": "x" * 2**20}, "limit of 1 MiB"),
            ("sayso_result", {"id": "approved"}, "There is no action"),
            ("sayso_result", None, "There is no action"),
        ]:
            result = await client.call_tool(name, arguments)
            assert result.is_error
            assert told in words(result)
    assert (shop.reviewer.pending(), shop.effects) == ([], [])


async def test_nothing_runs_while_the_store_is_down(shop, monkeypatch):
    shop.deployment.apply('[tools.refund]\ntier = "auto"')
    ask = LocalService.ask

    def down(service, request):
        if isinstance(request, Propose):
            raise StoreUnavailable("The database did not answer.")
        return ask(service, request)

    async with shop.client() as client:
        monkeypatch.setattr(LocalService, "ask", down)
        result = await client.call_tool(*REFUND)
    assert result.is_error
    assert "The database did not answer." in words(result)
    assert shop.effects == []


async def test_a_server_s_own_names_are_kept(shop):
    shop.offer("sayso_result", {"reasoning": {"type": "string"}, "context": {"type": "string"}})
    arguments = {"reasoning": "the tool's", "context": "its own"}
    async with shop.client() as client:
        waiting = await client.call_tool("sayso_result", arguments)
        assert "call sayso_result_ with" in words(waiting)
        shop.reviewer.approve(facts(waiting)["id"])
        await shop.reaches(facts(waiting)["id"], "succeeded")
    assert shop.effects == [("sayso_result", arguments)]


async def test_the_server_gets_the_environment_without_the_way_to_the_store(shop, monkeypatch):
    monkeypatch.setenv("SAYSO_TOKEN", "ours")
    monkeypatch.setenv("SHOP_KEY", "its own")
    shop.deployment.apply("[tools.environment]\nread_only = true")
    async with shop.client() as client:
        seen = json.loads(words(await client.call_tool("environment")))
    assert (seen["SHOP_KEY"], seen.get("SAYSO_TOKEN")) == ("its own", None)


@pytest.mark.parametrize("command", [["/no/such/server"], ["true"]])
async def test_a_server_that_does_not_start_is_a_clear_error(shop, command):
    shop.command = command
    with pytest.raises(SaysoError, match="Cannot reach the MCP server"):
        async with shop.client():
            pass
