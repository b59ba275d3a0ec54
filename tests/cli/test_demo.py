import os
import re
import signal
import subprocess

from playwright.sync_api import sync_playwright

from tests.browser import QUIET
from tests.cli.terminal import command
from tests.programs import program


def ledger(text):
    return " ".join(re.search(r"Ledger(.*)Audit", text, re.DOTALL)[1].split())


def test_without_a_terminal_the_demo_plays_both_parts_and_leaves_nothing(tmp_path):
    environment = {**os.environ, "TMPDIR": str(tmp_path), "SAYSO_URL": str(tmp_path / "mine.db")}
    ran = subprocess.run(command("demo"), capture_output=True, text=True, env=environment)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "A scripted support agent" in ran.stdout
    assert "88213: Espresso machine: total 340 · paid with Visa 4242" in ran.stdout
    assert "Refund $900 on order 71540" in ran.stdout
    assert ledger(ran.stdout) == (
        "Refunded $340 on order 88213 (the agent, once approved) "
        "Closed the account customer-1042 (support-lead, by hand)"
    )
    assert not list(tmp_path.iterdir())


def test_the_demo_follows_what_the_person_decides(terminal):
    screen = terminal("demo", "--terminal")
    screen.choose("e")
    screen.answer("order_id [88213]: ", "")
    screen.answer("amount [340]: ", "200")
    screen.answer("[y/N] ", "y")
    assert "$200 is on its way" in screen.choose("s")
    screen.choose("r")
    screen.answer("reads this: ", "An order is open.")
    assert screen.finish() == 0
    assert ledger(screen.text) == "Refunded $200 on order 88213 (the agent, once approved)"


def test_in_a_terminal_the_demo_opens_the_inbox(terminal, tmp_path):
    chromium = program("chromium")
    screen = terminal("demo", "--no-browser", TMPDIR=str(tmp_path))
    link = re.search(r"http://127\.0\.0\.1:\S+", screen.expect("The link works once"))[0]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.goto(link)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name="Approve").first.click()
        screen.expect("$340 is on its way")
    screen.expect("Waiting for you in the inbox")
    screen.process.send_signal(signal.SIGINT)
    assert screen.finish() == 0, screen.text
    assert "Traceback" not in screen.text
    assert not list(tmp_path.iterdir())
