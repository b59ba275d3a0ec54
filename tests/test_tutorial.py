"""The tutorial, followed step by step, prints what it shows."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx2

from tests.cli.terminal import Terminal
from tests.helpers import PATIENCE
from tests.test_docs import BLOCK, ROOT

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
ANSWER = re.compile(r"^(>|.*\]:|.*\[y/N\]) ?(.*)$", re.MULTILINE)
VARYING = re.compile(r"act_\w+|\d+m(?= left)|(?<=127\.0\.0\.1:)\d+")
PROGRAMS = {"python": [sys.executable], "sayso": [sys.executable, "-m", "sayso"], "cat": ["cat"]}


def reads_as(printed, shown):
    def steady(text):
        return " ".join(VARYING.sub("#", text).split())

    parts = (re.escape(part.strip()) for part in steady(shown).split("…"))
    return re.fullmatch(".*".join(parts), steady(printed))


def review(words, shown):
    screen = Terminal(*words[1:])
    try:
        for prompt, typed in ANSWER.findall(shown):
            screen.answer(f"{prompt} ", typed)
        assert screen.finish() == 0
        return screen.text
    finally:
        screen.close()


def reject_in_the_inbox(served):
    """Press the buttons that the tutorial names, by sending the forms that hold them."""
    sign_in, opener, send = re.findall(r"[Pp]ress \*\*(.*?)\*\*", TUTORIAL)
    reason = re.search(rf"\*\*{opener}\*\*, type `(.*?)`", TUTORIAL)[1]

    def press(page, button, **typed):
        (form,) = (f for f in re.findall(r"(?s)<form.*?</form>", page) if f">{button}<" in f)
        hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', form))
        reply = browser.post(re.search(r'action="(.*?)"', form)[1], data=hidden | typed)
        return reply.raise_for_status().text

    link = served.said(r"(http\S+/welcome/\S+)\n")
    printed = served.output
    with httpx2.Client(
        base_url=served.url, trust_env=False, follow_redirects=True, timeout=PATIENCE
    ) as browser:
        inbox = press(browser.get(link).text, sign_in, password="")
        card = browser.get(re.search(r'href="(/actions/.*?)"', inbox)[1]).text
        assert f">{opener}<" in card
        press(card, send, reason=reason)
    assert served.stop() == 0
    return printed


def test_each_step_of_the_tutorial_prints_what_it_shows(processes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")

    def follow(words, shown):
        if words[1] == "review":
            return review(words, shown)
        if words[1] == "serve":
            return reject_in_the_inbox(processes.serve(*words[2:]))
        command = [*PROGRAMS[words[0]], *words[1:]]
        return subprocess.check_output(
            command, stderr=subprocess.STDOUT, text=True, timeout=PATIENCE
        )

    def side(diff, without):
        return "".join(line[1:] for line in diff.splitlines(True) if line[0] != without)

    for _, kind, code in BLOCK.findall(TUTORIAL):
        if kind in ("python", "toml"):
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
        elif kind == "diff":
            source = Path("agent.py").read_text()
            assert side(code, "+") in source
            Path("agent.py").write_text(source.replace(side(code, "+"), side(code, "-")))
        elif kind == "console":
            for line, shown in STEP.findall(code):
                printed = follow(shlex.split(line), shown)
                assert reads_as(printed, shown), f"$ {line}\n{printed}"
    assert len(Path("ledger.txt").read_text().splitlines()) == 2
