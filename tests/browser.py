"""Chromium, and the checks that every page must pass. `open_tab` needs a `server` fixture."""

import pytest

from tests.programs import axe_script, program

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
