"""A form is acted on once, and one that could not be sent leads back to its page."""

import re
from urllib.parse import parse_qs

import pytest

from sayso.requests.tokens import ListTokens
from tests.server.running import Running


def csrf_on(browser, path):
    return re.search(r'name="csrf" value="(.+?)"', browser.get(path).text)[1]


def test_a_reload_makes_no_second_token_or_link(store_url):
    with Running(store_url) as server, server.browser("admin", "root") as admin:
        for path, fields in (
            ("/tokens", {"name": "bot", "role": "agent"}),
            ("/people/person?name=root", {"do": "link"}),
        ):
            form = {"csrf": csrf_on(admin, path), **fields}
            admin.headers["referer"] = server.url + path
            first, again = (admin.post(path, data=form, follow_redirects=True) for _ in range(2))
            assert 'class="secret"' in first.text
            assert 'class="secret"' not in again.text
            assert "nothing was done again" in again.text
            assert again.url.path == path.partition("?")[0]
            anew = admin.post(path, data=form | {"csrf": csrf_on(admin, path)})
            assert 'class="secret"' in anew.text
        assert len(server.service.ask(ListTokens())) == 2

        refused = {"csrf": csrf_on(admin, "/tokens"), "name": "bot", "role": "chief"}
        assert [admin.post("/tokens", data=refused).status_code for _ in range(2)] == [400, 400]


@pytest.mark.parametrize(
    ("referrer", "back"),
    [
        ("http://host/desk/actions/act_1/edit?in=history", "/actions/act_1/edit?in=history&"),
        ("http://host/desk/actions/act_1/reject", "/actions/act_1?"),
        ("http://host//elsewhere.example/", "/?"),
        ("[", "/?"),
        pytest.param("http://host/desk/audit" + "/" * 30_000, "/audit?", id="endless"),
    ],
)
def test_signing_in_again_leads_back_to_the_form(tmp_path, referrer, back):
    with Running(str(tmp_path / "s.db"), prefix="/desk") as server, server.client() as stranger:
        reply = stranger.post("/actions/act_1/reject", headers={"referer": referrer})
    query = parse_qs(reply.headers["location"].partition("?")[2])
    assert query == {"next": [f"{back}said=signed-out"]}
