"""Fill a store with many actions, quickly, by the service's own logic and many to a commit."""

import random
from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing import get_context

from sayso.connect import connect
from sayso.core.action import RunInfo
from sayso.core.principal import Principal, Role
from sayso.core.risk import Tier
from sayso.core.tools import ToolSpec
from sayso.requests.calls import Call, Propose
from sayso.requests.decisions import Approve, Reject
from sayso.requests.execution import Claim, Finish
from sayso.service.actions import claims, decisions, lifecycle, proposals, results
from sayso.service.actions.new_action import Draft
from sayso.service.engine.context import CommandContext
from sayso.service.learning import learner
from sayso.service.search import indexer

AGENT = Principal("support", Role.AGENT, direct=True)
LEAD = Principal("support-lead", Role.REVIEWER, direct=True)
SCHEMA = {
    "type": "object",
    "properties": {"order_id": {"type": "string"}, "amount": {"type": "number"}},
}
TOOLS = [
    ToolSpec(name=name, schema=SCHEMA, tier=tier, queue=queue, timeout=30 * 86400)
    for name, tier, queue in (
        ("refund", Tier.APPROVE, "payments"),
        ("give_credit", Tier.APPROVE, None),
        ("tag_order", Tier.AUTO, None),
    )
]
PER_COMMIT = 500


def fill(urls: list[str], actions: int) -> None:
    """A tenth of the actions wait. The stores fill at once, since a million takes minutes."""
    services = [connect(url, AGENT, create=True) for url in urls]
    sizes = {"finished": actions * 9 // 10, "pending": actions // 10, "tenants": 7}
    with ProcessPoolExecutor(len(urls), get_context("spawn")) as pool:
        running = {pool.submit(seed, url, **sizes) for url in urls}
        while running:
            done, running = wait(running, timeout=1)
            for seeding in done:
                seeding.result()
            # A server's duties do this as decisions are made.
            for service in services:
                learner.catch_up(service)
                indexer.catch_up(service)


def seed(url: str, *, finished: int = 0, pending: int = 0, tenants: int = 0) -> None:
    """Three calls to a run. Of the finished, a third ran alone, and a few were rejected.

    With `tenants`, every fifth run belongs to one of them.
    """
    service = connect(url, AGENT, create=True)
    for start in range(0, finished + pending, PER_COMMIT):
        numbers = range(start, min(start + PER_COMMIT, finished + pending))
        service.commit(_store, numbers, finished, tenants, guess=True)


def _store(ctx: CommandContext, numbers: range, finished: int, tenants: int) -> None:
    chance = random.Random(numbers.start)
    ctx.changes.synced = numbers.stop >= finished
    for number in numbers:
        tool = TOOLS[number % (3 if number < finished else 2)]
        arguments = {"order_id": f"{number:07d}", "amount": chance.randint(5, 500)}
        run = number // 3
        tenant = f"tenant-{run % tenants}" if tenants and run % 5 == 0 else None
        call = Call(
            run=RunInfo(f"seed-{run}", on_behalf_of=f"customer_{run % 50_021}", tenant=tenant),
            call_id=f"call_{number}",
            tool=tool,
            arguments=arguments,
            validated=True,
            version="v1",
            reasoning="The customer says that the item arrived damaged.",
        )
        ctx.caller = AGENT
        id = proposals.store_call(ctx, Propose(call, "seed"), Draft(ctx, call)).id
        if number >= finished:
            continue
        if tool.tier is Tier.APPROVE:
            ctx.caller = LEAD
            if chance.random() < 0.05:
                decisions.reject(ctx, lifecycle.load(ctx, id), Reject(id, "Outside the window."))
                continue
            decisions.approve(ctx, lifecycle.load(ctx, id), Approve(id))
            ctx.caller = AGENT
            claims.claim(ctx, Claim(id, "seed", tool=tool))
        results.finish(ctx, Finish(id, "seed", "succeeded", "done"))
