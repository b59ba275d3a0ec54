import re
from contextlib import closing
from html import unescape

import pytest

from sayso.requests.policies import ApplyPolicy
from tests.deployment import Deployment
from tests.server.inbox.samples import POLICY, InboxShop
from tests.server.running import Running


@pytest.fixture
def url(request, tmp_path):
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("postgres").new_url()
    return str(tmp_path / "sayso.db")


@pytest.fixture
def server(url, clock):
    # Under a prefix, so that a link which forgets it fails.
    with Running(url, clock, prefix="/desk") as running:
        running.service.ask(ApplyPolicy(POLICY))
        yield running


@pytest.fixture
def shop(server, url, clock, tmp_path):
    with closing(Deployment(url, clock, tmp_path)) as deployment:
        yield InboxShop(deployment)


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
