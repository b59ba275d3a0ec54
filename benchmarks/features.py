"""What explained identifiers, shell rules and tenants cost, against a call without them."""

import json
from functools import partial

from benchmarks.conversations import LINEAR, asking
from benchmarks.report import Table, at_most, ms
from benchmarks.shop import REASONING, approval_cycle, open_gate, open_reviewer, order
from benchmarks.timing import answering, race
from sayso import Gate
from sayso.cli.policy import PRESETS

COMMANDS = {
    "one command": "git status",
    "a pipeline that reads files": "grep -n import a.py | sort | head -20",
    "25 such pipelines": " && ".join(f"grep -n {n} a.py | sort | head -20" for n in range(25)),
    "a command that needs a person": "git status && rm -rf build",
}


def _looking_up(messages):
    """Every third message is the record of another order."""
    for number in range(messages // 3 + 1):
        id = f"W{number:07d}"
        items = [{"item_id": f"{number}-{n}", "name": "Lamp", "price": 19.5} for n in range(4)]
        record = {"order_id": id, "status": "delivered", "items": items}
        yield {"role": "user", "content": f"What about order {id}? {REASONING}"}
        yield asking(f"call_{id}", "get_order", {"order_id": id})
        yield {"role": "tool", "tool_call_id": f"call_{id}", "content": json.dumps(record)}


def _identifiers(lab):
    gate, reviewer = open_gate(url := lab.new_url()), open_reviewer(url)
    lengths = shortest, _ = lab.size((250, 1000), quick=(10, 40))
    steps = {}
    for length in lengths:
        context = [*_looking_up(length)][:length]
        id = gate.run().call("refund", order("W0000002"), context=context, wait=0).id
        steps[length] = answering(lambda id: "W0000002" in reviewer.card(id).records, id)
    times = race(steps, lab.rounds)
    table = Table(
        "A card that explains an identifier from the conversation",
        *("messages", "ms", f"per message, against {shortest}"),
    )
    for length, seconds in times.items():
        growth = seconds / length / (times[shortest] / shortest)
        table.add(length, ms(seconds), None if length == shortest else at_most(growth, LINEAR))
    return table


def _bash(command: str) -> str:
    """Run a command."""


def _shell_rules(lab):
    (lab.folder / "a.py").touch()
    runs = {}
    for name, policy in {"rules": PRESETS / "claude.toml", "none": None}.items():
        gate = Gate("coder", url=lab.new_url(), policy=policy)
        gate.tool(_bash, name="Bash")
        runs[name] = gate.run(metadata={"project": str(lab.folder), "home": str(lab.folder.parent)})

    def has_tier(run, command, tier):
        return run.assess("Bash", {"command": command}).tier == tier

    table = Table("Assessing a shell command, ms", "", "Claude Code's preset", "no rules", "ratio")
    for name, command in COMMANDS.items():
        tiers = {"rules": "approve" if "rm" in command.split() else "auto", "none": "approve"}
        steps = {way: answering(has_tier, runs[way], command, tiers[way]) for way in runs}
        ruled, plain = race(steps, lab.rounds, block=0.02).values()
        table.add(name, ms(ruled), ms(plain), ruled / plain)
    return table


def _tenants(lab):
    cycle = partial(approval_cycle, lab.new_url())
    within, plain = race({"tenant": cycle(tenant="acme"), "none": cycle()}, lab.rounds).values()
    table = Table("An approval cycle on SQLite, ms", "for a tenant", "for none", "ratio")
    table.add(ms(within), ms(plain), within / plain)
    return table


def measure(lab):
    yield _identifiers(lab)
    yield _shell_rules(lab)
    yield _tenants(lab)
