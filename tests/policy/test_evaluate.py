"""Every way of judging a call gives the verdict that its proposal gets."""

from collections import Counter
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import json
from msgspec.structs import replace

from sayso.core.action import Kind, RunInfo
from sayso.core.errors import EditRefused
from sayso.core.risk import Tier
from sayso.core.tools import ToolSpec
from sayso.policy import examples
from sayso.policy.loader import parse
from sayso.requests.calls import Assess, Call, Evidence, Propose
from sayso.requests.execution import Claim
from sayso.requests.insights import Backtest
from sayso.requests.policies import ApplyPolicy
from tests.deployment import Deployment

QUEUES = "".join(f'[queues.{name}]\nowner = "lead"\n' for name in ("default", "eu", "large"))
SCHEMA = {
    "type": "object",
    "properties": {
        "amount": {"type": "number"},
        "region": {"type": "string"},
        "note": {"type": "string"},
    },
}
# `region` is optional, so some of these fail on some calls.
conditions = st.sampled_from(
    [
        "args.amount <= 20",
        "args.amount > 500",
        "args.amount > 100 && args.amount < 1000",
        "args.region == 'eu'",
        "has(args.region) && args.region != 'eu'",
        "run.on_behalf_of == 'vip'",
        "signals.approved_before > 0",
        "args.amount",
    ]
)
tiers = st.sampled_from(["auto", "approve", "auto", "approve", "human_only"])
routes = st.lists(st.tuples(conditions, st.sampled_from(["eu", "large"])), min_size=1, max_size=2)
rules = st.fixed_dictionaries(
    {},
    optional={
        "tier": tiers,
        "read_only": st.booleans(),
        "auto_if": conditions,
        "human_only_if": conditions,
        "deny_if": conditions,
        "hidden": st.sampled_from([False, False, False, True]),
        "queue": st.sampled_from(["eu", "large"]),
        "route": routes,
        "min_confidence": st.sampled_from([0.2, 0.95]),
    },
)
budgets = st.none() | st.tuples(
    st.sampled_from([50, 600]), st.sampled_from(["approve", "human_only"])
)
calls = st.fixed_dictionaries(
    {"amount": st.sampled_from([5, 20, 20.01, 340, 500, 900])},
    optional={"region": st.sampled_from(["eu", "us"])},
)


def written(tables, budget):
    lines = [QUEUES]
    for pattern, rule in tables.items():
        lines.append(f'[tools."{pattern}"]')
        for key, value in rule.items():
            if key == "route":
                entries = ", ".join(f'{{ if = "{test}", queue = "{to}" }}' for test, to in value)
                lines.append(f"route = [{entries}]")
            else:
                lines.append(f"{key} = {json.encode(value).decode()}")
    if budget:
        lines.append('[budgets.all]\ntools = ["pay"]\nsum = "amount"')
        lines.append('limit = {}\noverflow = "{}"'.format(*budget))
    return "\n".join(lines)


class Agent:
    """One for each way of judging, so that they share no budget or history."""

    numbers = count()

    def __init__(self, deployment, policy, spec, customer, confidence):
        self.name = f"agent-{next(self.numbers)}"
        self.admin, self.service = deployment.admin, deployment.gate(self.name).service
        self.spec, self.run = spec, RunInfo("run", customer)
        self.evidence = Evidence(confidence)
        self.apply(policy)

    def apply(self, policy):
        self.admin.ask(ApplyPolicy(policy, agent=self.name))

    def call(self, arguments):
        return Call(
            run=self.run, call_id="c", tool=self.spec, arguments=arguments, evidence=self.evidence
        )

    def propose(self, arguments):
        return self.service.ask(Propose(self.call(arguments)))

    def plan(self, arguments):
        steps = {"steps": [{"name": "pay", "arguments": arguments}]}
        plan = replace(self.call(steps), tool=ToolSpec(name="propose_plan"), kind=Kind.PLAN)
        return self.service.ask(Propose(replace(plan, call_id="p", step_tools=(self.spec,))))

    def claim(self, action):
        return self.service.ask(Claim(action.id, "token")).action


def test_proposal_assessment_edit_claim_plan_backtest_and_example_agree(tmp_path, clock):
    deployment = Deployment(str(tmp_path / "sayso.db"), clock, tmp_path)
    lead, seen = deployment.reviewer(), Counter()
    always_asks = QUEUES + '[tools.pay]\ntier = "approve"'
    never_asks = QUEUES + '[tools.pay]\ntier = "auto"\nmin_confidence = 0'

    @settings(max_examples=160, derandomize=True, deadline=None, database=None)
    @given(
        st.dictionaries(st.sampled_from(["*", "p*", "pay"]), rules, min_size=1, max_size=2),
        budgets,
        st.none() | tiers.filter(lambda tier: tier != "human_only"),
        st.booleans(),
        calls,
        st.sampled_from([None, "vip"]),
        st.sampled_from([None, 0.5, 0.9]),
    )
    def agree(tables, budget, tier, read_only, arguments, customer, confidence):
        policy = written(tables, budget)
        spec = ToolSpec(name="pay", schema=SCHEMA, tier=tier and Tier(tier), read_only=read_only)

        def agent(starts_under):
            return Agent(deployment, starts_under, spec, customer, confidence)

        proposer = agent(policy)
        assessed = proposer.service.ask(Assess(proposer.call(arguments)))
        proposed = proposer.propose(arguments)
        verdict = "deny" if proposed.code == "DENIED" else proposed.tier
        seen.update([verdict, proposed.rule_code, proposed.queue, *proposed.other_queues])
        assert assessed.code == proposed.rule_code
        assert assessed.tier != "auto" if verdict == "deny" else assessed.tier == verdict
        if verdict == "deny":
            assert (proposed.status, proposed.asked_at) == ("blocked", None)
        if "signals" not in policy:
            assert (proposer.plan(arguments).status == "invalid") == (verdict == "deny")
            if not (budget or tier or read_only or confidence):
                pairs = ", ".join(f"{name} = {value!r}" for name, value in arguments.items())
                example = f"\n[tools.pay.examples]\n{verdict} = [{{ {pairs} }}]\n"
                example += f"run.on_behalf_of = {customer!r}" if customer else ""
                assert not list(examples.failures(parse(policy + example)))
                seen["example"] += 1

        claimer = agent(never_asks)
        let_through = claimer.propose(arguments)
        (replay,) = deployment.admin.ask(Backtest(policy, agent=claimer.name)).tools
        assert replay.reviews_after == (verdict not in ("auto", "deny"))
        assert (replay.human_only, replay.denied) == (verdict == "human_only", verdict == "deny")
        claimer.apply(policy)
        claimed = claimer.claim(let_through)
        status = {"auto": "running", "approve": "pending"}.get(verdict, "blocked")
        assert (claimed.status, claimed.code == "DENIED") == (status, verdict == "deny")
        if status == "pending":
            assert (claimed.queues, claimed.rule) == (proposed.queues, proposed.rule)

        editor = agent(always_asks)
        waiting = editor.propose({"amount": 1})
        editor.apply(policy)
        if verdict in ("human_only", "deny"):
            with pytest.raises(EditRefused):
                lead.approve(waiting.id, arguments)
        else:
            edited = lead.approve(waiting.id, arguments)
            assert proposed.tier == "auto" or edited.queues == proposed.queues
            assert editor.claim(edited).status == "running"

    agree()
    deployment.close()
    wanted = "auto approve human_only auto_if human_only_if condition_failed over_budget signal eu"
    wanted += " deny example"
    assert not set(wanted.split()) - {kind for kind, times in seen.items() if times > 1}


@pytest.mark.parametrize(
    ("declared", "policy"),
    [
        ({}, '[tools."db_*"]\nread_only = true\n[tools.db_drop]\nread_only = false'),
        ({"read_only": True}, "[tools.db_drop]\nread_only = false"),
        ({"read_only": True}, '[tools."*"]\nread_only = false'),
    ],
)
def test_the_strongest_read_only_decides_the_tier(deployment, declared, policy):
    deployment.apply(policy)
    gate, ran = deployment.gate(), []
    gate.tool(name="db_drop", **declared)(lambda: ran.append(1))
    assert gate.run().call("db_drop", wait=0).status == "pending"
    assert ran == []


def test_a_plan_step_is_judged_as_its_call_will_be(sync_shop):
    sync_shop.deployment.apply('[budgets.b]\ntools = ["refund"]\nsum = "amount"\nlimit = 100')
    steps = [{"name": "refund", "arguments": {"order_id": "1", "amount": n}} for n in (50, 200)]
    steps.append(
        {"name": "refund", "arguments": {"order_id": "1"}, "open": {"amount": {"maximum": 9}}}
    )
    plan = sync_shop.run.propose_plan(steps, wait=0)
    within, over, still_open = (step.get("note") for step in plan.arguments["steps"])
    assert (within, still_open) == (None, None)
    assert over.startswith("It will be handed off. It would take the budget 'b' to 200")
    # Describing the steps held no share of the budget.
    assert sync_shop.refund(100).status == "pending"
