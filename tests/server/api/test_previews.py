"""A preview as data, and how each surface shows it."""

import pytest

from sayso.cards.contents import contents

PREVIEW = {"facts": {"Customer": "<b>Ana</b>"}, "before": {"left": 9}, "after": {"left": 4}}


@pytest.fixture
def propose(server):
    def propose(preview):
        call = {"run": {"id": "r"}, "call_id": "c", "tool": {"name": "pay", "secret": ["pin"]}}
        call |= {"arguments": {"pin": "731904", "amount": 5}, "summary": "Pay with 731904"}
        body = {"call": call | {"preview": preview}}
        return server.api("agent", "support").post("/api/v1/actions", json=body).json()["id"]

    return propose


@pytest.mark.parametrize(
    ("today", "status"),
    [(PREVIEW, "running"), (PREVIEW | {"before": {"left": 5}}, "pending"), (None, "pending")],
)
def test_a_claim_needs_the_preview_that_was_approved(served, server, propose, today, status):
    id = propose(PREVIEW)
    served.reviewer().approve(id)
    claim = {"executor": "me", "preview": today}
    reply = server.api("agent", "support").post(f"/api/v1/actions/{id}/claim", json=claim)
    assert reply.json()["action"]["status"] == status


def test_a_card_lists_the_preview_and_says_when_it_predates_an_edit(served, propose):
    id, reviewer = propose(PREVIEW), served.reviewer()
    assert [item.text for item in contents(reviewer.card(id))["Preview"]] == [
        "<b>Ana</b>",
        "- Left: 9\n+ Left: 4",
    ]
    reviewer.approve(id, {"amount": 1})
    assert [warning.code for warning in reviewer.card(id).warnings] == ["PREVIEW_BEFORE_EDIT"]


@pytest.mark.parametrize(
    ("preview", "code"),
    [({"error": "Timeout"}, "NO_PREVIEW"), ({"facts": "731904"}, "MASKED_TEXT")],
)
def test_a_card_warns_of_a_failed_or_masked_preview(served, propose, preview, code):
    card = served.reviewer().card(propose(preview))
    assert [warning.code for warning in card.warnings] == [code]
    assert "731904" not in repr(card)
