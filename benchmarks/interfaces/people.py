"""A reviewer at each interface. Each reads an action before deciding it, as a person would."""

import subprocess
from html.parser import HTMLParser

from benchmarks.lab import SAYSO
from benchmarks.timing import new_key
from sayso.requests.audit import ListEvents, VerifyLog
from sayso.requests.insights import GetStats
from sayso.review.export import exported

EDITED_AMOUNT = 80


class InPython:
    def __init__(self, reviewer):
        self._reviewer = reviewer

    def approve(self, id, edit=None):
        self._reviewer.approve(id, edit, revision=self._reviewer.card(id).action.revision)

    def edit(self, id):
        self.approve(id, {"amount": EDITED_AMOUNT})

    def complete(self, id):
        self._reviewer.complete(id, "Done.", revision=self._reviewer.card(id).action.revision)

    def stats(self):
        return self._reviewer.service.ask(GetStats())

    def verify(self):
        return not self._reviewer.service.ask(VerifyLog()).problems

    def export(self):
        return "".join(exported(self._reviewer.service, "jsonl", ListEvents()))


class AtTheTerminal:
    def __init__(self, url):
        self._url = url

    def _sayso(self, *words):
        command = [*SAYSO, *words, "--url", self._url]
        return subprocess.check_output(command, stdin=subprocess.DEVNULL)

    def _decide(self, verb, id, *options):
        self._sayso("show", id)
        self._sayso(verb, id, *options, "--as", "support-lead")

    def approve(self, id):
        self._decide("approve", id)

    def edit(self, id):
        self._decide("approve", id, "--set", f"amount={EDITED_AMOUNT}")

    def complete(self, id):
        self._decide("complete", id, "--result", "Done.")

    def stats(self):
        return self._sayso("stats")

    def verify(self):
        return self._sayso("audit", "verify")

    def export(self):
        return self._sayso("audit", "export")


class InTheInbox:
    """The server's share only: no browser draws the pages."""

    def __init__(self, browser):
        self._browser = browser

    def _get(self, path):
        return self._browser.get(path).raise_for_status().text

    def _post(self, path, form):
        reply = self._browser.post(path, data=form)
        return reply.raise_for_status().text if reply.is_error else reply.text

    def _decide(self, verb, id, **form):
        revision = self._get(f"/actions/{id}").partition('name="revision" value="')[2]
        bound = {"revision": revision.partition('"')[0], "nonce": new_key()}
        self._post(f"/actions/{id}/{verb}", form | bound)

    def approve(self, id):
        self._decide("approve", id)

    def edit(self, id):
        """Open the form, see the difference, and confirm."""
        path = f"/actions/{id}/edit"
        form = _Fields(self._get(path)).values | {"f.1": EDITED_AMOUNT}
        self._post(path, _Fields(self._post(path, form)).values)

    def complete(self, id):
        self._decide("complete", id, result="Done.")

    def stats(self):
        return self._get("/stats")

    def verify(self):
        return self._post("/audit", {})

    def export(self):
        return self._get("/audit.jsonl")


class _Fields(HTMLParser):
    """What a page's text fields and hidden fields hold."""

    def __init__(self, page):
        super().__init__()
        self.values, self._area = {}, None
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self._area = given.get("name") if tag == "textarea" else None
        if tag == "input" and "name" in given and given.get("type") not in ("checkbox", "radio"):
            self.values[given["name"]] = given.get("value", "")

    def handle_data(self, text):
        if self._area:
            self.values[self._area] = text.removeprefix("\n")

    def handle_endtag(self, tag):
        self._area = None
