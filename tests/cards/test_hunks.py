"""The diff that a staged file gets."""

import difflib
import random
import re

from sayso.cards.differences import hunks


def applied(old, patch):
    new, read = [], 0
    for line in patch:
        if heading := re.match(r"@@ -(\d+)(,0 )?", line):
            start = int(heading[1]) - (not heading[2])
            new, read = new + old[read:start], start
            continue
        if line[0] != "+":
            assert old[read] == line[1:]
            read += 1
        if line[0] != "-":
            new.append(line[1:])
    return new + old[read:]


def test_it_turns_the_old_text_into_the_new():
    chance = random.Random(1)
    for _ in range(300):
        kinds = [f"{n}\n" for n in range(chance.choice([2, 8, 200]))] + ["\n"]
        old = chance.choices(kinds, k=chance.randrange(40))
        new = old.copy()
        for _ in range(chance.randrange(4)):
            at = chance.randrange(len(new) + 1)
            new[at : at + chance.randrange(3)] = chance.choices(kinds, k=chance.randrange(3))
        assert applied(old, hunks(old, new)) == new


def test_it_is_written_as_diff_writes_it():
    lines = [f"{n}\n" for n in range(30)]
    edited = [*lines[1:7], "seven\n", *lines[8:20], "more\n", *lines[20:]]
    for old, new in (lines, edited), ([], lines[:1]), (lines, []), (lines, lines):
        assert list(hunks(old, new)) == list(difflib.unified_diff(old, new))[2:]
