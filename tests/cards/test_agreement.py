"""A card quotes the request, the last proposal and its answer."""

import pytest

from sayso.cards.agreement import agreement
from tests.cards.talks import EXCHANGE, EXCHANGE_TALK, agent, propose, user


@pytest.fixture
def quoted(on_sqlite):
    def quoted(talk):
        card = on_sqlite.reviewer().card(propose(on_sqlite.gate(), EXCHANGE, talk))
        return {said.label: said.gist for said in agreement(card)}

    return quoted


def test_what_the_agent_only_thought_is_not_what_the_user_agreed_to(quoted):
    blocks = [
        {"type": "thinking", "thinking": "I will charge $4.50 for the yellow one."},
        {"type": "text", "text": "Shall I go on?"},
    ]
    assert (
        quoted([user("Hello."), agent(blocks), user("Yes.")])["The agent said"] == "Shall I go on?"
    )


def test_a_yes_comes_with_the_request_and_the_proposal(quoted):
    assert quoted([*EXCHANGE_TALK, agent("I am on it."), user("No, wait!")]) == {
        "The user asked": "The jacket that I ordered is too dark. Can I swap it?",
        "Earlier, the agent": "I can swap it for the yellow one, which is $4.50 more. Shall I?",
        "The agent said": "I am on it.",
        "The user answered": "No, wait!",
    }


def test_the_wish_is_found_behind_a_greeting(quoted):
    wish = "I would like the rain jacket in yellow."
    talk = [user("Hello"), agent("Hello!"), user(wish), agent("Who are you?"), *EXCHANGE_TALK]
    assert quoted(talk)["Later"] == wish


def test_a_long_proposal_keeps_the_sentences_about_the_call(quoted):
    filler = "We are always glad to be of help to someone like you. " * 20
    talk = [
        *EXCHANGE_TALK,
        agent(f"{filler}\n- **Rain jacket**, yellow: $89\n{filler}"),
        user("OK"),
    ]
    said = quoted(talk)["The agent said"]
    assert "… Rain jacket, yellow: $89 …" in said
    assert len(said) < 450


def test_a_trimmed_history_still_shows_what_was_answered(quoted):
    assert list(quoted(EXCHANGE_TALK[-2:])) == ["The agent said", "The user answered"]
