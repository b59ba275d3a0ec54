import pytest

from tests.adapters.mcp.conftest import facts, fetched, until, words
from tests.judges import WRONG

pytestmark = pytest.mark.anyio


async def test_the_proxy_answers_in_time_and_runs_a_call_once_it_is_cleared(shop, judge):
    shop.deployment.apply(judge.policy('[tools.refund]\ntier = "auto"'))
    judge.free.clear()
    async with shop.client() as client:
        waiting = await client.call_tool("refund", {"amount": 34})
        assert ("is being checked" in words(waiting), shop.effects) == (True, [])
        judge.free.set()
        assert facts(await fetched(client, waiting))["status"] == "succeeded"
        judge.answer = WRONG
        await client.call_tool("refund", {"amount": 340})
        await until(shop.reviewer.pending)
    assert len(shop.effects) == 1
