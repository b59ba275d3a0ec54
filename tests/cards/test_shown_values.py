"""Values, differences and forms, with no server."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.cards.differences import of_patch
from sayso.cards.editable import Editable
from sayso.cards.shown_values import as_lines, comparison, fields, shown
from sayso.core.arguments import canonical
from sayso.core.errors import EditRefused
from sayso.core.text import visible
from sayso.core.tools import ToolSpec
from sayso.server.inbox.form_fields import Builder

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(max_size=8)
keys = st.sampled_from(["type", "properties", "items", "$ref", "anyOf", "enum", "a", "A", ""])
words = st.sampled_from(["object", "array", "string", "number", "null", "#", "#/properties/a"])
values = st.recursive(
    scalars | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=12,
)
objects = st.dictionaries(keys, values, max_size=3)


def leaves(value):
    if not isinstance(value, dict | list):
        return [value]
    return [
        x for item in (value.values() if isinstance(value, dict) else value) for x in leaves(item)
    ]


def form(arguments, schema):
    return Builder().group("f", Editable.arguments(arguments, ToolSpec(name="t", schema=schema)))


def inputs(control):
    if not control.children:
        return {control.key: control.text}
    return {key: text for child in control.children.values() for key, text in inputs(child).items()}


@seeded
@given(values)
def test_no_text_of_a_value_is_left_out(value):
    lines = "\n".join(as_lines(shown(value)))
    for leaf in leaves(value):
        if isinstance(leaf, str):
            assert all(part in lines for part in visible(leaf).split("\n"))


@seeded
@given(objects, objects, st.text(max_size=3))
def test_an_untouched_form_changes_nothing_whatever_the_schema(arguments, members, typed):
    root = form(arguments, {"properties": members})
    sent = {key: text.replace("\n", "\r\n") for key, text in inputs(root).items()}
    assert canonical(root.read(sent, {})) == canonical(arguments)
    with suppress(EditRefused):
        assert root.read(dict.fromkeys(sent, typed), {}).keys() >= arguments.keys()


@seeded
@given(st.lists(st.text(max_size=3) | st.sampled_from(["\r\n", "\u200d", "⟨U+", "200D⟩"])))
def test_an_edit_leaves_the_rest_of_a_text_as_it_was(pieces):
    text = "".join(pieces)
    root = form({"body": text}, {})
    sent = {"f.0": inputs(root)["f.0"].replace("\n", "\r\n") + "!"}
    assert root.read(sent, {}) == {"body": text + "!"}


def test_a_schema_that_refers_to_itself_makes_a_form_that_ends():
    schema = {"type": "object", "properties": {name: {"$ref": "#"} for name in "abcdefghijkl"}}
    assert len(inputs(form({}, schema))) < 3000


def test_a_large_integer_is_edited_exactly():
    root = form({"id": 1, "ids": [1]}, {})
    big = 2**63 + 1
    assert root.read({"f.0": str(big), "f.1": f"2\r\n{big}"}, {}) == {"id": big, "ids": [2, big]}


def test_names_that_would_read_alike_are_shown_as_they_are():
    labels = [
        field.label for field in fields({"order_id": 1, "orderId": 2, "user_id": 3, "a/B": 4})
    ]
    assert labels == ["order_id", "orderId", "User id", "a/B"]


def test_a_removed_line_that_looks_like_a_heading_is_a_removal():
    diff = "--- a\n+++ b\n@@ -1,2 +1 @@\n--- a comment\n same\n--- c\n+++ c\n"
    marks = [line.mark for line in of_patch(diff)]
    assert marks == ["heading"] * 3 + ["removed", "same"] + ["heading"] * 2


def test_rows_are_compared_by_their_first_column():
    before = [{"id": 1, "n": 1}, {"id": 2, "n": 2}, {"id": 3, "n": 3}]
    after = [{"id": 2, "n": 9}, {"id": 3, "n": 3}, {"id": 4, "n": 4}]
    rows = [(row.mark, row.cells[0].text, row.changed[1]) for row in comparison(before, after).rows]
    assert rows == [
        ("removed", "1", False),
        ("removed", "2", True),
        ("added", "2", True),
        ("same", "3", False),
        ("added", "4", False),
    ]
