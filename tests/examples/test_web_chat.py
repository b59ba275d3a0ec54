"""The web app in Chromium: two web workers, a sayso server, and a deploy while two calls wait."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from sayso.requests.audit import VerifyLog
from tests.adapters.loop.apis import Call, Reply
from tests.adapters.loop.test_examples import EXAMPLES, Bench
from tests.browser import PHONE, violations
from tests.helpers import eventually
from tests.server.running import Running

BOOKING = {"booking_id": "B-204"}


@pytest.fixture
def server(tmp_path):
    with Running(str(tmp_path / "sayso.db")) as running:
        yield running


@pytest.fixture
def bench(server, tmp_path):
    with closing(Bench(str(tmp_path / "sayso.db"), tmp_path)) as made:
        yield made


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening


@pytest.fixture
def deploy(bench, server, listener, tmp_path):
    """Stop the running release, and start another with these changes to its agent."""

    def deploy(release, *changes):
        running.close()
        source = shutil.copytree(EXAMPLES / "web_chat", tmp_path / release) / "agent.py"
        for old, new in changes:
            assert old in source.read_text()
            source.write_text(source.read_text().replace(old, new))
        env = bench.env | {"SAYSO_URL": server.url, "RELEASE": release}
        env |= {"AGENT_TOKEN": server.token("agent", "support")}
        env |= {"APP_TOKEN": server.token("app", "shop"), "PYTHONPATH": os.fspath(source.parent)}
        fd, log = listener.fileno(), tmp_path / f"{release}.log"
        command = [sys.executable, "-m", "uvicorn", "app:app", "--workers", "2", "--fd", str(fd)]
        with log.open("w") as output:
            options = {"cwd": tmp_path, "env": env, "stdout": output, "stderr": output}
            process = running.enter_context(subprocess.Popen(command, pass_fds=[fd], **options))
        running.callback(process.terminate)
        eventually(lambda: log.read_text().count("startup complete") == 2)

    with ExitStack() as running:
        yield deploy


def test_a_chat_goes_on_across_a_deploy(bench, server, listener, deploy, open_tab):
    bench.model.script[:] = [
        Reply([Call("cancel_booking", BOOKING), Call("issue_refund", BOOKING | {"amount": 240})]),
        Reply(text="Both are still open."),
        Reply(text="It is cancelled, and <b>$240</b> is on its way."),
    ]
    deploy("v1")
    customer, url = open_tab(**PHONE), f"http://127.0.0.1:{listener.getsockname()[1]}/"
    customer.goto(url)

    def say(text):
        customer.get_by_label("Message").fill(text)
        customer.get_by_role("button", name="Send").tap()

    say("Please cancel B-204 and refund it.")
    expect(customer.get_by_role("heading", name="Please confirm: Cancel booking")).to_be_visible()
    expect(customer.get_by_role("status")).to_contain_text("Waiting")
    say("Any news?")
    expect(customer.get_by_role("log")).to_contain_text("Both are still open.")
    assert violations(customer) == []

    deploy("v2", ("amount: float", "amount: float, note: str = ''"), ("in dollars", "in USD"))
    (refund,) = bench.reviewer.pending()
    (card,) = customer.request.get(url + "chat").json()["cards"]
    with server.client(cookies={"session": "x" * 32}) as another:
        answer = {"yes": True, "revision": card["revision"]}
        assert another.post(f"{url}answers/{card['id']}", json=answer).status_code == 409
    assert bench.ledger() == []
    customer.get_by_role("button", name="Confirm").tap()
    eventually(bench.ledger)
    staff = open_tab(f"/actions/{refund.id}")
    staff.get_by_role("button", name="Approve").first.click()

    expect(customer.get_by_role("log")).to_contain_text("<b>$240</b> is on its way.")
    expect(customer.get_by_role("status")).to_be_empty()
    assert customer.get_by_text("Both are still open.").count() == 1
    assert bench.ledger() == ["Cancelled B-204.", "Refunded $240 on B-204."]
    assert len(bench.model.requests) == 3
    assert all(effect in str(bench.model.requests[-1]) for effect in bench.ledger())
    assert server.service.ask(VerifyLog()).problems == []
