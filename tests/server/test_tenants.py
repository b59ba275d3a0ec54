"""Every route and page that is open to a tenant, aimed at what belongs to others.

Three runs share an agent and an id. All that is not acme's holds the word "foreign".
"""

import json
from contextlib import closing

import pytest

from sayso import Reviewer
from sayso.core.clock import ManualClock
from sayso.core.ids import new_token
from sayso.requests import wire
from sayso.requests.accounts import AddAccount, SetAway
from sayso.requests.actions import ListActions
from sayso.server.api.long_poll import WAIT
from tests.deployment import Deployment
from tests.server.test_roles import API, PAGES, tenant_routes
from tests.shop import Shop

OTHER = "foreign-inc"
POLICY = """
[people.foreign-boss]
groups = ["foreign-group"]
[queues.foreign-queue]
owner = "foreign-boss"
[queues.payments]
owner = "lead"
[people.lead]
[tools.refund]
queue = "payments"
[tools.ping]
spot_check = 1.0
"""
STREAMS = [("GET", "/events"), ("GET", "/live")]
KINDS = {(one.method, one.path): one.kind for one in (*wire.operations(), WAIT)}


class World:
    def __init__(self, deployment):
        self.deployment, self.server, self.shop = deployment, deployment.server, Shop(deployment)
        deployment.apply(POLICY)
        self.shop.gate.tool(lambda note: "pong", name="ping", tier="auto")
        self.shop.gate.tool(lambda note: "done", name="foreign_tool", tier="approve")
        for name, tenant in (("ann", "acme"), ("foreign-ann", OTHER), ("foreign-bo", OTHER)):
            deployment.admin.ask(AddAccount(name, tenant=tenant))
        deployment.admin.ask(SetAway("foreign-bo", deployment.clock() + 999, "foreign-ann"))
        self.targets = [self.fill(OTHER, "foreign-ann"), self.fill(None, "foreign-boss")]
        self.own = self.fill("acme", "ann")

    def fill(self, tenant, name):
        shop, word = self.shop, "ours" if tenant == "acme" else "foreign"
        run = shop.gate.run("ticket", tenant=tenant, on_behalf_of=f"{word}-customer")
        said = [{"role": "user", "content": f"Refund my {word} order"}]
        token = self.server.token("reviewer" if tenant else "admin", name)
        person = Reviewer(name, url=self.server.url, token=token)
        person.reject(shop.refund(1, word, run=run).id, f"A {word} reason")
        shop.call("ping", {"note": word}, run=run)
        # This one's run is ready to wake, and the next is ready for a worker.
        sub_run = shop.gate.run(f"{word}-sub", parent=run)
        person.reject(shop.refund(2, word, run=sub_run, checkpoint=word).id)
        person.approve(shop.refund(3, word, run=shop.gate.run(word, tenant=tenant)).id)
        waiting = shop.refund(4, word, run=run, context=said, turn="t", checkpoint=word).action
        grant = person.grant("support", "ping", duration="1h", reason=word)
        if word == "foreign":
            shop.call("foreign_tool", {"note": word}, run=run)
            person.pause(tool="foreign_tool", reason=word, tenant=tenant or "foreign-too")
        return {"action": waiting, "grant": grant.id, "tenant": tenant, "by": name}

    def others(self):
        """All that is stored of the others."""
        store = self.deployment.store
        actions = store.scan("SELECT doc FROM sayso_actions", ())
        records = [doc for key, doc in store.records("") if key.startswith(("checkp", "grant"))]
        controls = self.deployment.admin.scratch().controls
        brakes = map(repr, (*controls.pauses, *controls.grants))
        rows = (*(doc for (doc,) in actions), *records, *brakes)
        return sorted(row for row in rows if "foreign" in row)

    def require_kept_apart(self, send):
        """`send(target, tenant)` is tried on each other run, with and without naming its tenant."""
        before = self.others()
        for target, tenant in [(t, n) for t in self.targets for n in {None, t["tenant"]}]:
            reply, sent = send(target, tenant)
            assert reply.status_code < 500
            shown = reply.text
            for echoed in (OTHER, "foreign-ann", "foreign-boss"):
                shown = shown.replace(echoed, "") if echoed in sent else shown
            assert "foreign" not in shown.lower()
            assert target["action"].id in sent or target["action"].id not in shown
        assert self.others() == before


def made_world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tenants")
    with closing(Deployment(str(folder / "sayso.db"), ManualClock(), folder, http=True)) as made:
        yield World(made)


world = pytest.fixture(made_world, scope="module", name="world")
# The routes that are tried in `world` pause and cancel acme's own calls there.
intact = pytest.fixture(made_world, scope="module", name="intact")


def values(target, tenant):
    """A fitting value for each field of any request or form."""
    action = target["action"]
    run = {"id": "ticket", "tenant": tenant}
    call = {
        "run": run,
        "call_id": new_token(),
        "tool": {"name": "probe", "read_only": True},
        "arguments": {},
    }
    return {
        "agent": "support",
        "tool": "refund",
        "run_id": "ticket",
        "tenant": tenant,
        "run": run,
        "call": call,
        "turn": action.turn,
        "state": 1,
        "tools": [],
        "ids": [action.id],
        "waiting_for": [action.id],
        "like": action.id,
        "to": "ann",
        "executor": "e",
        "holder": "h",
        "ending": "failed",
        "preview": {},
        "seconds": 60,
        "happened": True,
        "ok": True,
        "by": target["by"],
        "name": target["by"],
        "timeout": 0,
        "of": "deciders",
        "actions": {action.id: "e"},
        "runs": {"ticket": "h"},
        "acting_for": "someone",
    }


def address(path, target):
    return path.replace("{id}", target["grant"] if "grants" in path else target["action"].id)


@pytest.mark.parametrize(
    ("role", "method", "path"),
    [
        (role, *route)
        for role in ("reviewer", "agent", "app")
        for route in tenant_routes(API, role)
        if route not in STREAMS
    ],
)
def test_a_route_neither_shows_nor_changes_what_is_another_s(world, role, method, path):
    fields = set(KINDS[method, path].__struct_fields__) - ({"tool"} if role == "agent" else set())

    def send(target, tenant):
        given = {k: v for k, v in values(target, tenant).items() if k in fields and v is not None}
        url = wire.API + address(path, target)
        reply = client.request(method, url, **{"params" if method == "GET" else "json": given})
        if "{id}" in path:
            assert reply.status_code == 404
        elif tenant and ("tenant" in fields or "call" in fields or "run" in fields):
            assert reply.status_code == 403
        else:
            assert reply.status_code != 400 or path == "/runs/suspend", reply.text
        return reply, url + json.dumps(given)

    with world.server.api(role, "ann" if role == "reviewer" else "support", None, "acme") as client:
        world.require_kept_apart(send)


@pytest.mark.parametrize(
    ("method", "path"), [one for one in tenant_routes(PAGES, "reviewer") if one not in STREAMS]
)
def test_a_page_neither_shows_nor_changes_what_is_another_s(world, method, path):
    def send(target, tenant):
        id = target["action"].id
        query = {"agent": "support", "id": "ticket", "card": id, "done": id, "pick": id}
        query |= {"tenant": tenant or ""} | ({"by": target["by"]} if method == "POST" else {})
        form = {"revision": "0", "nonce": new_token(), "pick": id, "span": "1h", "to": "ann"}
        form |= {"by": "1h", "tool": "refund", "stand_in": target["by"], "last_day": "2030-01-01"}
        with world.server.browser("reviewer", "ann") as client:
            data, url = form if method == "POST" else None, address(path, target)
            reply = client.request(method, url, params=query, data=data, follow_redirects=True)
        assert "{id}" not in path or reply.status_code in (400, 404)
        return reply, f"{url} {query} {data}"

    world.require_kept_apart(send)


@pytest.mark.parametrize(
    "path",
    [
        *("/actions?limit=1000", "/actions?search=order", "/actions?order=risk", "/stats"),
        *("/actions?run_id=ticket&sub_runs=true", "/actions?endings=rejected", "/spot-checks"),
        *("/brakes", "/absences", "/actions/{id}/card", "/actions/{id}/signals", "/queues"),
        *(f"/names?of={kind}" for kind in ("deciders", "groups", "queues", "tools")),
    ],
)
def test_a_list_holds_the_tenant_s_own_and_no_more(intact, path):
    def text(client, target):
        with client:
            return client.get(wire.API + address(path, target)).raise_for_status().text

    ours = text(intact.server.api("reviewer", "ann"), intact.own)
    assert "foreign" not in ours
    assert ours != text(intact.server.api("admin", "root"), intact.targets[0]) or "signals" in path
    assert len(ours) > 2 or "absences" in path or "groups" in path


def test_the_card_s_page_offers_only_the_tenant_s_people(intact):
    id = intact.shop.refund(9, "ours", run=intact.shop.gate.run("new", tenant="acme")).id
    with intact.server.browser("reviewer", "ann") as client:
        page = client.get(f"/actions/{id}").raise_for_status().text
    assert "Reassign" in page
    assert "foreign" not in page
    assert "Move to another queue" not in page


@pytest.mark.parametrize("who", ["reviewer", "agent", "browser"])
def test_a_stream_tells_only_of_the_tenant_s_actions(intact, who):
    server, shop = intact.server, intact.shop
    client, path = server.api(who.replace("browser", "reviewer"), "ann"), wire.API + "/events"
    if who == "agent":
        client = server.api("agent", "support", tenant="acme")
    elif who == "browser":
        client, path = server.browser("reviewer", "ann"), "/live"
    with client, client.stream("GET", path) as reply:
        lines = reply.iter_lines()
        next(line for line in lines if line == "event: reset")
        runs = [shop.gate.run(who, tenant=tenant) for tenant in (OTHER, None, "acme")]
        ids = [shop.refund(5, "streamed", run=run).id for run in runs]
        heard = next(line for line in lines if "act_" in line)
    assert ids[2] in heard


def test_an_admin_invites_a_tenant_s_reviewer_and_follows_the_log_to_their_run(intact):
    with intact.server.browser("admin", "root") as client:
        assert 'name="tenant"' in client.get("/people").text
        client.post("/people", data={"name": "amy", "role": "reviewer", "tenant": "acme"})
        assert "Of the tenant acme" in client.get("/people/person?name=amy").text
        assert "id=ticket&amp;tenant=acme" in client.get("/audit").text
        assert "foreign-customer" not in client.get("/run?agent=support&id=ticket&tenant=acme").text


def test_a_hook_with_a_tenant_s_token_makes_that_tenant_s_call(intact):
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_use_id": "1", "cwd": "/"}
    event |= {"tool_name": "Bash", "tool_input": {"command": "make"}}
    for tenant in ("acme", OTHER):
        with intact.server.api("agent", "coder", tenant=tenant) as client:
            client.post(f"{wire.API}/hooks/claude?wait=0", json=event).raise_for_status()
    made = intact.deployment.admin.ask(ListActions(agent="coder")).actions
    assert [action.run.tenant for action in made] == [OTHER, "acme"]
