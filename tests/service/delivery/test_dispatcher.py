"""Real servers and scripts, on the real clock."""

import random
import re
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

import httpx2
import pytest

from sayso import Gate
from sayso.core.accounts import Use
from sayso.core.ids import action_number
from sayso.core.principal import Principal, Role
from sayso.service.accounts import credentials
from sayso.service.actions import lifecycle
from sayso.service.local import LocalService
from tests.deployment import Deployment
from tests.helpers import eventually
from tests.notify import block_kit
from tests.postgres import free_port
from tests.service.delivery.conftest import DeliveryShop
from tests.shop.tools import stock


@contextmanager
def on_the_real_clock(url, folder):
    with closing(Deployment(url, None, folder)) as deployment:
        yield DeliveryShop(deployment)


@contextmanager
def server(url, policy_file):
    port = free_port()
    command = [sys.executable, "-m", "sayso", "serve", "--url", url, "--port", str(port)]
    with subprocess.Popen([*command, "--policy", policy_file], stdout=subprocess.PIPE) as process:
        process.url = f"http://127.0.0.1:{port}"
        try:
            yield process
        finally:
            process.kill()


def started(process):
    assert b"serving" in process.stdout.readline()
    return process


def through(process, shop):
    """An agent that has only a token, so that all delivery is the servers'."""
    agent = Principal("support", Role.AGENT)
    issued = shop.deployment.admin.commit(lambda ctx: credentials.issue(ctx, Use.TOKEN, agent))
    return stock(Gate("support", url=process.url, token=issued.secret), shop.ledger)


def test_an_unanswered_refund_pages_the_owner_escalates_and_expires(services, tmp_path):
    policy, url = tmp_path / "policy.toml", str(tmp_path / "sayso.db")
    channels, queue = ("mail", "slack", "pager", "hook"), 'hold_after = "0.1s"'
    text = services.policy(*channels, queue=queue).replace("inbox_url", "# ")
    policy.write_text(text)
    mails, slack, pager = services.mail.mails, services.slack, services.pager
    slack.paced = True
    with on_the_real_clock(url, tmp_path) as shop, server(url, policy) as process:
        gate, held, outcomes = through(started(process), shop), [], []
        run, refund = gate.run("ticket-1", on_hold=held.append), {"order_id": "7", "amount": 340}
        agent = threading.Thread(
            target=lambda: outcomes.append(run.call("refund", refund)), daemon=True
        )
        agent.start()
        eventually(lambda: mails and slack.messages and pager.open and held)
        [action] = shop.deployment.reviewer("billing").pending()

        # A mail scanner fetches every link, and would post to it too.
        [link] = re.findall(r"http\S+", mails[0].text)
        assert link == f"{process.url}/actions/{action.id}"
        for method in ("GET", "HEAD", "POST"):
            httpx2.request(method, link, follow_redirects=True, verify=False, timeout=60)
        assert shop.deployment.reviewer("billing").get(action.id) == action

        # Each timer is brought forward once the step before it has been seen, on any machine.
        def bring_forward(timer):
            shop.deployment.admin.commit(
                lambda ctx: ctx.mark(lifecycle.load(ctx, action.id), **{timer: ctx.now + 1})
            )

        bring_forward("escalates_at")
        eventually(lambda: len(mails) == len(slack.messages) == len(pager.open) == 2)
        bring_forward("deadline")
        agent.join(60)
        eventually(lambda: len(mails) == 3 and not shop.leftovers())

    assert held == ["We're looking into it and will get back to you shortly."]
    assert (outcomes[0].status, outcomes[0].code) == ("expired", "APPROVAL_TIMEOUT")
    assert "Nobody decided in time" in outcomes[0].message
    assert [(mail["subject"].split(":")[0], mail.recipients) for mail in mails] == [
        ("Approval needed", ["lead@example.com", "billing@example.com"]),
        ("Escalated", ["finance@example.com"]),
        ("Expired unanswered", ["lead@example.com"]),
    ]
    assert services.hook.types() == ["action.waiting", "action.escalated", "action.expired"]
    assert (len(pager.alerts), pager.open) == (2, set())
    assert [list(block_kit.buttons(message)) for message in slack.messages] == [["Open"]] * 3
    assert block_kit.mentioned(slack.messages[2]) == ["ULEAD"]


def test_killing_one_of_two_servers_loses_no_notification_and_repeats_no_escalation(
    services, postgres, tmp_path, monkeypatch
):
    hook, pager, calls = services.hook, services.pager, 30
    fatal = random.randrange(1, 2 * calls)
    print("The sender is killed at event", fatal)
    policy, url = tmp_path / "policy.toml", postgres.new_url()
    policy.write_text(services.policy("hook", "pager", after="1s", timeout="1h"))
    monkeypatch.setattr(LocalService, "start_background", lambda service: None)
    # Each server signs with a secret of its own, which tells the receiver who is sending.
    hook.secrets = ["whsec_" + letter * 32 for letter in "AB"]
    with ExitStack() as stack:
        shop, servers = stack.enter_context(on_the_real_clock(url, tmp_path)), {}
        for secret in hook.secrets:
            monkeypatch.setenv("OPS_HOOK_SECRET", secret)
            servers[secret] = stack.enter_context(server(url, policy))
        for process in servers.values():
            started(process)

        def kill_the_sender_before_it_can_mark():
            if len(hook.events) == fatal:
                servers[hook.signed_with].kill()

        hook.hold = kill_the_sender_before_it_can_mark
        ids = [shop.refund(order_id=order).id for order in range(calls)]
        eventually(lambda: len({event["id"] for event in hook.events}) == 2 * calls)
        assert {process.poll() for process in servers.values()} == {None, -9}
        for id in ids:
            shop.deployment.admin.commit(
                lambda ctx, id=id: ctx.mark(lifecycle.load(ctx, id), deadline=ctx.now)
            )
        eventually(lambda: hook.types().count("action.expired") >= calls and not shop.leftovers())
        for id in ids:
            logged = Counter(
                one.event.type for one in shop.deployment.store.chain(action_number(id))
            )
            assert logged == {"proposed": 1, "escalated": 1, "expired": 1}
            distinct = {e["id"]: e["type"] for e in hook.events if e["action"]["id"] == id}
            assert [*distinct.values()] == ["action.waiting", "action.escalated", "action.expired"]
    assert [event["id"] for event in hook.events].count(hook.events[fatal - 1]["id"]) >= 2
    assert pager.alerts
    assert not pager.open


SCRIPT = """
from sayso import Gate, Risk

gate = Gate("support", url="sayso.db", policy="policy.toml")

@gate.tool(tier={tier!r}, risk=Risk("low", reversible=False, blast_radius="user"))
def close_ticket(ticket: int) -> None: ...

for ticket in range({calls}):
    gate.run(str(ticket)).call("close_ticket", {{"ticket": ticket}}, wait=0)
"""


def run_script(folder, source):
    # A loaded machine can take longer than the usual patience just to load the channels.
    patient = "from sayso.service.delivery import dispatcher\ndispatcher.FLUSH_PATIENCE = 50\n"
    source = patient + source
    done = subprocess.run([sys.executable, "-c", source], cwd=folder, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("tier", "type"), [("approve", "action.waiting"), ("auto", "action.finished")]
)
def test_a_short_script_gets_its_notification_out_before_it_exits(services, tmp_path, tier, type):
    with on_the_real_clock(str(tmp_path / "sayso.db"), tmp_path) as shop:
        shop.deployment.apply(services.policy("hook", "mail", "slack", "pager", "team"))
    (tmp_path / "policy.toml").write_text("# The operator has the rules.")
    run_script(tmp_path, SCRIPT.format(tier=tier, calls=1))
    assert services.hook.types() == [type]
    assert "Close ticket" in services.team.got["title"]
    at_pagerduty = services.pager.changes if tier == "auto" else services.pager.open
    assert len(services.mail.mails) == len(services.slack.messages) == len(at_pagerduty) == 1


def test_a_script_that_decides_resolves_the_page(services, tmp_path):
    (tmp_path / "policy.toml").write_text(services.policy("pager", options="digest_after = 1"))
    run_script(tmp_path, SCRIPT.format(tier="approve", calls=100))
    counts = (re.search(r": (\d+) actions|$", line)[1] for line in services.pager.summaries())
    assert sum(int(count or 1) for count in counts) == 100
    assert len(services.pager.open) <= 5
    run_script(
        tmp_path,
        "from sayso import Reviewer\nreviewer = Reviewer('billing', url='sayso.db')\n"
        "for action in reviewer.pending(): reviewer.reject(action.id)",
    )
    assert not services.pager.open


def test_a_worker_that_runs_once_delivers_what_others_left(shop, services, tmp_path):
    shop.deployment.apply(services.policy("hook"))
    shop.refund()
    shop.gate.run("ticket-2").call("run_command", {"command": "ls"}, wait=0)
    assert services.hook.types() == []
    (tmp_path / "app.py").write_text("from sayso import Gate\ngate = Gate('other')")
    command = [sys.executable, "-m", "sayso", "work", "app:gate", "--once"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert services.hook.types() == ["action.waiting"] * 2
    assert shop.leftovers() == []
