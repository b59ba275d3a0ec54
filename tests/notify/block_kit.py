"""Block Kit's documented limits, and ways to read a message."""

import re

_PLAIN_LIMITS = {"title": 24, "submit": 24, "close": 24, "label": 2000}
_COUNTS = {"actions": 25, "context": 10}


def nodes(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            yield from nodes(item)


def _check(surface, most_blocks):
    assert 0 < len(surface["blocks"]) <= most_blocks
    ids = [block["block_id"] for block in surface["blocks"] if "block_id" in block]
    assert len(ids) == len(set(ids))
    for node in nodes(surface):
        kind = node.get("type")
        assert kind != "mrkdwn", "nothing here should be read as markup"
        if kind in ("plain_text", "text"):
            assert 0 < len(node["text"]) <= 3000
        for key, limit in _PLAIN_LIMITS.items():
            assert key not in node or len(node[key]["text"]) <= limit
        assert all(len(node.get(key, "")) <= 255 for key in ("block_id", "action_id"))
        if "elements" in node:
            assert 0 < len(node["elements"]) <= _COUNTS.get(kind, 1000)
        if kind == "actions":
            assert len({one["action_id"] for one in node["elements"]}) == len(node["elements"])
        if kind == "button":
            assert len(node["text"]["text"]) <= 75
            assert len(node.get("value", "")) <= 2000
        if kind == "static_select":
            assert 0 < len(node["options"]) <= 100
            assert all(len(option["text"]["text"]) <= 75 for option in node["options"])
        assert len(node.get("initial_value", "x")) in range(1, 3001)


def check_message(message):
    _check(message, 50)
    assert len(message["text"]) <= 4000
    assert "<" not in re.sub(r"<@U\w+>", "", message["text"])


def check_view(view):
    _check(view, 100)
    assert len(view.get("private_metadata", "")) <= 3000
    assert "submit" in view or all(block["type"] != "input" for block in view["blocks"])


def buttons(message):
    return {node["text"]["text"]: node for node in nodes(message) if node.get("type") == "button"}


def words(surface):
    """All that a person reads."""
    shown = (node for node in nodes(surface["blocks"]) if isinstance(node.get("text"), str))
    return "".join(node["text"] for node in shown)


def mentioned(message):
    return [node["user_id"] for node in nodes(message) if node.get("type") == "user"]
