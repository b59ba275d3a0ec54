"""The inbox, the terminal and the channels show the same card, each within its limits."""

import json
import re

import pytest

from tests.cards.talks import EXCHANGE, EXCHANGE_TALK, fetched, propose
from tests.helpers import eventually
from tests.judges import WRONG
from tests.notify import block_kit


def test_the_inbox_and_the_terminal_line_up_records_and_quote_the_proposal(surfaces):
    id = propose(surfaces.shop.gate, EXCHANGE, EXCHANGE_TALK)
    page, terminal = surfaces.inbox.read(f"/actions/{id}"), surfaces.terminal("show", id)
    assert "Rain jacket 501122 501177 colour navy yellow price 84.5 89 Same: size XL" in page
    assert "+ 501177 Rain jacket: colour yellow · price 89" in terminal
    assert "Shall I? The user answered: Yes." in page
    assert "Shall I? The user answered Yes." in terminal
    assert json.loads(surfaces.terminal("show", id, "--json"))["records"]["501177"]["price"] == 89


@pytest.mark.parametrize("messages", [0, 2])
def test_a_channel_has_look_ups_only_with_the_conversation(surfaces, messages):
    shop, services = surfaces.shop, surfaces.services
    options = f"conversation = {messages}"
    shop.deployment.apply(services.policy("mail", "slack", "hook", options=options))
    id = propose(shop.gate, EXCHANGE, EXCHANGE_TALK)
    shop.deliver()
    for sent in (services.mail.mails[-1].text, block_kit.words(services.slack.messages[-1])):
        assert ("colour navy" in sent, "Shall I?" in sent) == (bool(messages), bool(messages))
    assert "navy" not in json.dumps(services.hook.events)
    surfaces.press("Approve")
    assert shop.action(id).status == "approved"


@pytest.mark.parametrize("later", [0, 50])
def test_a_look_up_links_to_its_result(surfaces, later):
    talk = EXCHANGE_TALK + fetched("ping", {}, "pong") * later
    id = propose(surfaces.shop.gate, {"order_id": "#A4410"}, talk)
    page = surfaces.inbox.get(f"/actions/{id}").text
    [(path, anchor)] = re.findall(r'href="([^"#]*)#(result-\d+)">Get order<', page)
    target = surfaces.inbox.get(path).text if path else page
    assert "#A4410" in target.partition(f'id="{anchor}"')[2][:300]


def test_records_edits_and_guidance_stay_text(surfaces):
    shop, odd = surfaces.shop, "<u>\u202e\x1b[2J"
    guidance = json.dumps(f"# Rules {odd}\n" + "Be kind. " * 99 + "The end.")
    policy = surfaces.services.policy("mail")
    shop.deployment.apply(policy.replace('[tools."*"]', f'[tools."*"]\nguidance = {guidance}'))
    rows = [{"id": f"r{n}{odd}", "name": f"{odd}{n}", odd: f"{odd}{n}"} for n in (1, 2)]
    talk = [{"role": "user", "content": odd}, *fetched(odd, {}, rows)]
    arguments = {"row_id": rows[0]["id"], "new_row_id": rows[1]["id"], "old_text": odd}
    arguments |= {"new_text": f"{odd} x", "rows": [{"id": rows[0]["id"], "n": 1}], odd: "x"}
    id = propose(shop.gate, arguments, talk)
    page, terminal = surfaces.inbox.get(f"/actions/{id}").text, surfaces.terminal("show", id)
    assert 'class="line-up"' in page
    assert "<u>" not in page
    for shown in (page, terminal):
        assert not set("\u202e\x1b") & set(shown)
        assert "The end." in shown


def test_a_huge_result_is_a_link_away(surfaces):
    talk = fetched("dump", {}, [{"id": f"row_{n}"} for n in range(9000)])
    id = propose(surfaces.shop.gate, {"row_id": "row_7"}, talk)
    assert "row_8999" not in surfaces.inbox.read(f"/actions/{id}")
    assert "row_8999" in surfaces.inbox.read(f"/actions/{id}", whole=1)


def test_slack_asks_again_if_the_judge_has_objected_since_the_message(surfaces, judge):
    shop, slack = surfaces.shop, surfaces.services.slack
    shop.deployment.apply(f"{surfaces.services.policy('slack')}\n{judge.policy()}")
    judge.answer = WRONG
    judge.free.clear()
    id = shop.refund().id
    shop.deliver()
    judge.free.set()
    eventually(lambda: shop.action(id).opinion)
    surfaces.press("Approve")
    assert shop.action(id).status == "pending"
    assert "The judge objects" in repr(slack.views)
