"""Every route, tried with every role. A new one fails here until the table names its roles."""

import re

import pytest

from sayso.requests import wire
from tests.server.running import Running

ROLES = ("admin", "auditor", "reviewer", "agent", "app")
API = {
    "admin": """
        POST /accounts, POST /accounts/change, POST /accounts/remove, POST /accounts/link,
        POST /tokens, POST /tokens/{id}/revoke, POST /purge, POST /delivery/trials, POST /erase,
        POST /policies, POST /policies/rollback, POST /policies/reviewers""",
    "admin auditor": """
        GET /accounts, GET /people, GET /tokens, GET /audit, POST /audit/verify, POST /backtests""",
    "admin reviewer": """
        POST /actions/{id}/approve, POST /actions/{id}/reject, POST /actions/{id}/complete,
        POST /actions/{id}/resolve, POST /actions/{id}/reassign, POST /actions/{id}/extend,
        POST /actions/{id}/lift, POST /actions/{id}/spot-check, POST /promotions,
        POST /actions/{id}/opinion, POST /absences, POST /actions/{id}/move,
        POST /pause, POST /unpause, POST /grants, POST /grants/{id}/revoke""",
    "admin auditor reviewer": """
        GET /sessions, POST /sessions/end, GET /brakes, GET /delivery, GET /stats, GET /advice,
        GET /policies, GET /policies/current, GET /queues, GET /spot-checks, GET /names,
        GET /absences, GET /runs/timeline,
        GET /actions/{id}/card, GET /actions/{id}/signals, GET /actions/{id}/prompt""",
    "admin reviewer agent": "POST /actions/{id}/cancel, POST /runs/cancel",
    "admin auditor reviewer agent": """
        GET /me, GET /actions, GET /actions/{id}, GET /actions/{id}/wait, GET /events""",
    "app": "POST /actions/{id}/accept, POST /actions/{id}/decline, POST /actions/{id}/link",
    "app agent": "GET /actions/{id}/confirmation",
    "agent": """
        POST /actions, POST /reads, POST /assessments, POST /outlooks, POST /policies/own,
        POST /tools/hidden, POST /tools/offered, POST /actions/{id}/stage,
        POST /leases, GET /chores, GET /actions/{id}/arguments, POST /actions/{id}/claim,
        POST /actions/{id}/finish, POST /actions/{id}/collect, POST /actions/{id}/discarded,
        POST /runs/suspend, POST /runs/wake, POST /runs/release, GET /runs/turn,
        GET /runs/undelivered, POST /key/check""",
}
PAGES = {
    "admin": """
        GET /people, POST /people, GET /people/person, POST /people/person,
        GET /tokens, POST /tokens, POST /tokens/{id}/revoke, POST /notifications""",
    "admin auditor": "GET /audit, POST /audit, GET /audit.csv, GET /audit.jsonl",
    "admin reviewer": """
        POST /actions/{id}/approve, POST /actions/{id}/allow, POST /actions/{id}/reject,
        POST /actions/{id}/complete, POST /actions/{id}/resolve, POST /actions/{id}/spot-check,
        POST /actions/{id}/cancel, POST /actions/{id}/reassign, POST /actions/{id}/extend,
        POST /actions/{id}/lift, GET /actions/{id}/edit, POST /actions/{id}/edit,
        GET /batch, POST /batch, POST /run/promote, POST /run/cancel,
        POST /actions/{id}/move, POST /account/away,
        POST /pause, POST /unpause, POST /grants/{id}/revoke""",
    "admin auditor reviewer": """
        GET /, GET /in-progress, GET /spot-checks, GET /history, GET /actions/{id}, GET /updates,
        GET /live, GET /run, GET /brakes, GET /notifications, GET /stats,
        GET /account, POST /account/password, POST /account/sessions, POST /sign-out""",
}
PUBLIC = """
    GET /healthz, GET /metrics, GET /openapi.json, GET /sign-in, POST /sign-in,
    GET /sign-in/provider, GET /sign-in/callback, GET /welcome/{secret}, POST /welcome/{secret},
    GET /confirm/{secret}, POST /confirm/{secret}, POST /slack/interactions"""
# A tenant's reviewer, agent or app has the routes of that role, less these. See `test_tenants`.
CLOSED_TO_TENANTS = """
    POST /actions/{id}/opinion, GET /actions/{id}/prompt, POST /actions/{id}/move, GET /delivery,
    GET /advice, GET /policies, GET /policies/current, POST /policies/own, GET /notifications"""
HOOKS = "POST /api/v1/hooks/claude"  # It refuses in the host's own format, which its tests check.


def routes_in(text):
    return re.findall(r"(GET|POST) ([^,\s]+)", text)


def rows(table):
    return [(*route, roles.split()) for roles, text in table.items() for route in routes_in(text)]


def tenant_routes(table, role):
    closed = routes_in(CLOSED_TO_TENANTS)
    return [row[:2] for row in rows(table) if role in row[2] and row[:2] not in closed]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Running(str(tmp_path_factory.mktemp("roles") / "sayso.db")) as running:
        yield running


def answer(client, method, path, **options):
    with client, client.stream(method, path.replace("{id}", f"act_{1:016}"), **options) as reply:
        return reply


def test_the_table_names_every_route(server):
    served = {
        (method, route.path)
        for route in server.app.routes
        for method in getattr(route, "methods", set()) - {"HEAD"}
    }
    listed = {(method, wire.API + path) for method, path, _ in rows(API)}
    assert served == listed | {row[:2] for row in rows(PAGES)} | {*routes_in(f"{PUBLIC} {HOOKS}")}


@pytest.mark.parametrize(("method", "path", "allowed"), rows(API), ids=str)
def test_the_api_admits_only_its_roles(server, method, path, allowed):
    assert answer(server.client(), method, wire.API + path).status_code == 401
    for role in ROLES:
        status = answer(server.api(role, f"the-{role}"), method, wire.API + path).status_code
        assert status in ((200, 400, 404) if role in allowed else (403,)), role
    for role in ("reviewer", "agent", "app"):
        client = server.api(role, f"acme-{role}", tenant="acme")
        status = answer(client, method, wire.API + path).status_code
        is_open = (method, path) in tenant_routes(API, role)
        assert status in ((200, 400, 404) if is_open else (403,)), f"a tenant's {role}"


@pytest.mark.parametrize(("method", "path", "allowed"), rows(PAGES), ids=str)
def test_a_page_admits_only_its_roles(server, method, path, allowed):
    for stranger in (
        server.client(),
        *(server.api(r, f"the-{r}") for r in ("agent", "app", "admin")),
    ):
        assert answer(stranger, method, path).headers["location"].startswith("/sign-in")
    for role in ROLES[:3]:
        status = answer(server.browser(role, f"the-{role}"), method, path).status_code
        assert status in ((200, 303, 400, 404) if role in allowed else (403,)), role
    status = answer(
        server.browser("reviewer", "acme-reviewer", tenant="acme"), method, path
    ).status_code
    is_open = (method, path) in tenant_routes(PAGES, "reviewer")
    assert status in ((200, 303, 400, 404) if is_open else (403,)), "a tenant's reviewer"


@pytest.mark.parametrize("path", [path for method, path, _ in rows(PAGES) if method == "POST"])
def test_a_form_needs_its_session_s_token_and_this_site(server, path):
    another_s = server.browser("admin", "other").headers["x-csrf-token"]
    for headers in (
        {"x-csrf-token": ""},
        {"x-csrf-token": another_s},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "https://elsewhere.example"},
        {"origin": "null"},
    ):
        reply = answer(server.browser("admin", "the-admin"), "POST", path, headers=headers)
        assert reply.status_code == 403, headers
