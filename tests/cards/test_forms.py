"""Arguments in their natural form, and headlines that hide no command."""

import random

import pytest

from sayso.cards.differences import between
from sayso.cards.shown_values import as_lines, fields
from sayso.core.sentence import abridged, sentence


def test_a_diff_holds_all_of_both_texts():
    chance, parts = random.Random(1), ["a", "b", "cat", "dog", "x1", " ", " ", "\n", "\n", "."]
    for _ in range(1000):
        old, new = ("".join(chance.choices(parts, k=chance.randrange(30))) for _ in "ab")
        lines = between(old, new)
        assert "\n".join(line.text for line in lines if line.mark != "added") == old
        assert "\n".join(line.text for line in lines if line.mark != "removed") == new


def test_only_the_changed_words_are_marked():
    old = "Items can be returned within 14 days, and refunds take a week."
    lines = between(old, old.replace("14", "30").replace("week", "month"))
    marked = [[text for text, is_changed in line.pieces if is_changed] for line in lines]
    assert marked == [["14", "week"], ["30", "month"]]


@pytest.mark.parametrize("names", [("old_string", "new_string"), ("oldText", "newText")])
def test_an_edit_is_a_diff_also_in_a_list(names):
    edit = dict(zip(names, ("a = 1\nb = 2", "a = 1\nb = 3"), strict=True))
    [field] = fields(edit)
    assert as_lines(field.value) == ["  a = 1", "- b = 2", "+ b = 3"]
    [listed] = fields({"edits": [edit]})
    assert listed.value.items[0].fields == [field]


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ({"command": "ls"}, "code"),
        ({"sql": "DELETE FROM t"}, "code"),
        ({"content": "a\nb", "file_path": "a.py"}, "code"),
        ({"patch": "--- a\n+++ a\n@@ -1 +1 @@\n-x\n+y\n"}, "diff"),
        ({"zip_code": "10001"}, "text"),
        ({"content": "Dear Ana,\nthank you."}, "text"),
        ({"old_price": "3", "new_price": "4"}, "text"),
    ],
)
def test_a_value_gets_its_form(arguments, kind):
    assert fields(arguments)[0].value.kind == kind


def test_a_mail_reads_in_the_usual_order():
    mail = {"body": "Hi", "subject": "Hello", "urgent": True, "bcc": "b@x.org", "to": "a@x.org"}
    assert [field.label for field in fields(mail)] == ["To", "Bcc", "Urgent", "Subject", "Body"]


@pytest.mark.parametrize("template", [None, "Run {command}"])
@pytest.mark.parametrize("joint", ["; ", " && ", " | ", "\n", " $(", " " * 500 + "& "])
def test_a_headline_shows_the_later_command(template, joint):
    command = f"echo {'a' * 300}{joint}rm -rf /srv{joint}echo {'b' * 300}"
    said = sentence("shell", template, {"command": command})
    assert "rm -rf /srv" in said
    assert "rm -rf /srv" in abridged(said, 80)
    assert len(abridged(said, 80)) <= 80


def test_a_headline_shows_no_command_if_it_cannot_show_each():
    script = "\n".join(f"echo step number {n}" for n in range(30))
    assert sentence("shell", "Run {c}", {"c": script}) == "Run [30 parts, too long to show]"
    assert sentence("shell", "{c}", {"c": "a" * 20_000}) == "[20,000 characters, too long to show]"
    assert sentence("shell", "Run {c}", {"c": "echo hi\nrm x"}) == "Run echo hi ⏎ rm x"
