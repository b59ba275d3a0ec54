import re
from html import unescape

import pytest

from sayso.requests.policies import ApplyPolicy
from tests.programs import axe_script, program
from tests.server.inbox.shop import POLICY, Shop
from tests.server.running import Running

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Each window would also load the address bar's own pages, at more cost than ours.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,"
    "WebUIReloadButton,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,"
    # This switch replaces Playwright's own.
    "RenderDocument,PaintHolding,Translate,MediaRouter,OptimizationHints,HttpsUpgrades,"
    "AutofillServerCommunication",
]
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


@pytest.fixture
def url(tmp_path):
    return str(tmp_path / "sayso.db")


@pytest.fixture
def server(url, clock):
    # Under a prefix, so that a link which forgets it fails.
    with Running(url, clock, prefix="/desk") as running:
        running.service.ask(ApplyPolicy(POLICY))
        yield running


@pytest.fixture
def shop(server, url, clock):
    made = Shop(url, clock)
    yield made
    made.gate.close()


class Person:
    """A reviewer with no browser, and so no script."""

    def __init__(self, server, name, role="reviewer"):
        self.client = server.browser(role, name)
        self.client.follow_redirects = True

    def get(self, path, **query):
        return self.client.get(path, params=query or None)

    def read(self, path, **query):
        reply = self.get(path, **query)
        assert reply.status_code == 200, words(reply)
        return words(reply)

    def post(self, path, **form):
        return self.client.post(path, data={"revision": 1, "nonce": "n", **form})

    def decide(self, id, verb, **form):
        return self.post(f"/actions/{id}/{verb}", **form)

    def edit(self, id, fields):
        """Both steps: look at the differences, then approve them."""
        looked = self.decide(id, "edit", **fields)
        reviewed = re.search(r'name="reviewed" value="(\w+)"', looked.text)
        return self.decide(id, "edit", **fields, reviewed=reviewed[1]) if reviewed else looked

    def listed(self, path="/", **query):
        return re.findall(r'<li class="row" id="(\w+)"', self.get(path, **query).text)


def words(reply):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", reply.text)).split())


@pytest.fixture
def person(server):
    made = []

    def sign_in(name, role="reviewer"):
        made.append(Person(server, name, role))
        return made[-1]

    yield sign_in
    for one in made:
        one.client.close()


@pytest.fixture
def lead(person):
    return person("support-lead")


@pytest.fixture(scope="module")
def chromium():
    # Not for the whole session: while Playwright runs, its thread has an event loop.
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


@pytest.fixture
def open_tab(chromium, server):
    """A signed-in tab. A script's error or a breach of the CSP fails the test."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    contexts, faults = [], []

    def open_tab(path=None, name="support-lead", role="reviewer", **options):
        options.setdefault("viewport", {"width": 1280, "height": 800})
        contexts.append(chromium.new_context(**options))
        tab = contexts[-1].new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
        if path:
            contexts[-1].add_cookies([server.cookie(role, name)])
            tab.goto(server.url + path)
        return tab

    yield open_tab
    for context in contexts:
        context.close()
    assert not faults


def violations(tab):
    if not tab.evaluate("'axe' in window"):
        tab.evaluate(axe_script())
    options = {
        "preload": False,
        "resultTypes": ["violations"],
        "rules": {"target-size": {"enabled": True}},
    }
    found = tab.evaluate("async options => (await axe.run(options)).violations", options)
    return [(one["id"], [node["html"] for node in one["nodes"]][:3]) for one in found]
