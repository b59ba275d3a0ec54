"""Fill a store with many actions, quickly, by the desk's own logic and many to a commit."""

import random
from functools import partial

from sayso.core.action import RunInfo
from sayso.core.principal import Principal, Role
from sayso.core.risk import Tier
from sayso.core.tools import ToolSpec
from sayso.desk.cases import calls, decisions, running
from sayso.desk.connect import connect
from sayso.desk.drafting import Draft
from sayso.desk.requests.calls import Call, Propose
from sayso.desk.requests.decisions import Approve, Reject
from sayso.desk.requests.running import Claim, Finish
from sayso.desk.work import Work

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


def seed(url: str, *, finished: int = 0, pending: int = 0) -> None:
    """Three calls to a run. Of the finished, a third ran alone, and a few were rejected."""
    desk = connect(url, AGENT, create=True)
    for start in range(0, finished + pending, PER_COMMIT):
        numbers = range(start, min(start + PER_COMMIT, finished + pending))
        desk.commit(partial(_fill, numbers, finished))


def _fill(numbers: range, finished: int, work: Work) -> None:
    chance, person = random.Random(numbers.start), Work(work.unit, LEAD, work.now)
    work.unit.changes.synced = numbers.stop >= finished
    for number in numbers:
        tool = TOOLS[number % (3 if number < finished else 2)]
        arguments = {"order_id": f"{number:07d}", "amount": chance.randint(5, 500)}
        call = Call(
            run=RunInfo(f"seed-{number // 3}"),
            call_id=f"call_{number}",
            tool=tool,
            arguments=arguments,
            validated=True,
            version="v1",
            reasoning="The customer says that the item arrived damaged.",
        )
        id = calls.store_call(work, Propose(call, "seed"), Draft(work, call)).id
        if number >= finished:
            continue
        if tool.tier is Tier.APPROVE:
            if chance.random() < 0.05:
                decisions.reject(person, work.load(id), Reject(id, "Outside the window."))
                continue
            decisions.approve(person, work.load(id), Approve(id))
            running.claim(work, Claim(id, "seed", tool=tool))
        running.finish(work, Finish(id, "seed", "succeeded", "done"))
