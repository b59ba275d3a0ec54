"""What a scripted model does, whichever framework it sits in."""

from typing import NamedTuple

FINAL = "That is all."


class Step(NamedTuple):
    text: str
    calls: list


class Script:
    """Each turn is a list of `(id, name, arguments)`, or text. The history says which is next."""

    def __init__(self, *turns):
        self.turns = turns
        self.results = []
        """The `(call id, text)` pairs in the history that the model was last shown."""
        self.got = {}
        """By call id, all that the model was given, in the framework's own types."""
        self.schemas = {}

    def next(self, history, schemas):
        """`history` has `("user",)`, `("assistant", call ids)` and `("tool", id, text, whole)`."""
        unanswered = []
        for role, *rest in history:
            if role == "tool":
                unanswered.remove(rest[0])
            else:
                assert not unanswered, f"A model's API refuses calls with no result: {unanswered}"
                unanswered = list(rest[0]) if role == "assistant" else []
        assert not unanswered, f"A model's API refuses calls with no result: {unanswered}"
        self.results = [tuple(rest[:2]) for role, *rest in history if role == "tool"]
        self.got = {rest[0]: rest[2] for role, *rest in history if role == "tool"}
        self.schemas = schemas
        number = sum(role == "assistant" for role, *_ in history)
        turn = self.turns[number] if number < len(self.turns) else FINAL
        return Step(turn, []) if isinstance(turn, str) else Step("Let me see to that.", turn)

    def told(self, call_id):
        (text,) = [text for id, text in self.results if id == call_id]
        return text


def refund(id, amount=340, order_id="A"):
    return id, "refund", {"order_id": order_id, "amount": amount}


def email(id, text="sent"):
    return id, "email", {"text": text}


def get_order(id):
    return id, "get_order", {"order_id": "A"}
