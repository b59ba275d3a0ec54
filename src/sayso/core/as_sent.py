"""What was sent to a tool, kept as its differences from the arguments that are judged and shown.

The differences are a tree of marks, by name or by a list's index. Most calls have none or a few, so
no argument is stored twice. A mark is one of these:

- `"default"`: nothing was sent here, and the value that is shown is a default.
- `"derived"`: nothing was sent under this name, and the tool's validation made the value.
- `[value]`: this was sent, and the tool reads it as the value that is shown.
- An object of further marks.
"""

from typing import Any

from sayso.core.action import Arguments, Marks
from sayso.core.arguments import canonical
from sayso.core.tools import Omissions

DEFAULT, DERIVED = "default", "derived"
SEND = "sayso/send"
"""In an edit, `{"sayso/send": value}` in place of a default sends that value, even the same one."""
_MOST_COMPARISONS = 100_000


def sent(shown: Any, mark: Any) -> Any:
    """The value that the tool is to be sent."""
    if mark and isinstance(mark, list):
        return mark[0]
    if mark and isinstance(mark, dict):
        if isinstance(shown, list):
            return [sent(item, mark.get(str(index))) for index, item in enumerate(shown)]
        if isinstance(shown, dict):
            names = (name for name in shown | mark if not isinstance(mark.get(name), str))
            return {name: sent(shown.get(name), mark.get(name)) for name in names}
    return shown


def difference(shown: Any, given: Any) -> Any:
    """The mark for a value that was sent as `given`, or None. What `given` lacks is a default."""
    if isinstance(shown, dict) and isinstance(given, dict):
        marks: Marks = {name: [item] for name, item in given.items() if name not in shown}
        for name, item in shown.items():
            marks[name] = difference(item, given[name]) if name in given else DEFAULT
        return pruned(marks)
    if isinstance(shown, list) and isinstance(given, list) and len(shown) == len(given):
        return pruned({str(n): mark for n, mark in enumerate(map(difference, shown, given))})
    return None if shown == given and (type(shown) is bool) == (type(given) is bool) else [given]


def pruned(marks: Marks) -> Marks | None:
    return {name: mark for name, mark in marks.items() if mark} or None


def inner(mark: Any, name: str | int) -> Any:
    """The mark of one member or item."""
    return mark.get(str(name)) if isinstance(mark, dict) else None


def only_defaults(mark: Any) -> Any:
    if isinstance(mark, dict):
        return pruned({name: only_defaults(part) for name, part in mark.items()})
    return DEFAULT if mark == DEFAULT else None


def noticed(marks: Marks | None, omissions: Omissions) -> Marks:
    """The defaults that the tool can tell from the same value spelt out."""
    defaults: Marks = (omissions != "none" and only_defaults(marks)) or {}
    return {name: m for name, m in defaults.items() if omissions == "all" or m != DEFAULT}


def edited(old: Arguments, marks: Marks, edit: Arguments, declared: Any) -> tuple[Arguments, Marks]:
    """The arguments and marks after an edit. `declared` marks the values that equal their default.

    Forms and scripts hand whole objects back, so a default that comes back unchanged stays one.
    The exception is an edit that names only what it means, such as `{"archived": true}`.
    """
    same = {name for name in edit.keys() & old.keys() if _same(edit[name], old[name])}
    if not (edit.keys() >= old.keys() or any(marks.get(name) != DEFAULT for name in same)):
        edit = edit | {name: {SEND: edit[name]} for name in same}
    new, marks = dict(old), dict(marks)
    for name, value in edit.items():
        new[name], marks[name] = _edited(
            old.get(name), marks.get(name), value, inner(declared, name)
        )
    return new, pruned(marks) or {}


def _edited(old: Any, mark: Any, new: Any, declared: Any) -> tuple[Any, Any]:
    if mark == DEFAULT and isinstance(new, dict) and new.keys() == {SEND}:
        return new[SEND], None
    if not mark:
        return new, None
    if _same(old, new):
        return old, mark
    if mark == DEFAULT:
        # Part of a default has changed. Of the rest, only what has its own default can stay unsent.
        mark = declared
    if isinstance(old, dict) and isinstance(new, dict) and isinstance(mark, dict):
        kept = {n: m for n, m in mark.items() if n not in new and (m == DEFAULT or n not in old)}
        parts = {
            name: _edited(old.get(name), mark.get(name), value, inner(declared, name))
            for name, value in new.items()
        }
        value = {name: part[0] for name, part in parts.items()}
        value |= {name: old[name] for name in kept if name in old}
        return value, pruned(kept | {name: part[1] for name, part in parts.items()})
    if isinstance(old, list) and isinstance(new, list) and isinstance(mark, dict):
        items = [
            (item, None) if n is None else _edited(old[n], inner(mark, n), item, inner(declared, n))
            for item, n in zip(new, _former_places(old, new), strict=True)
        ]
        return [item for item, _ in items], pruned({str(n): m for n, (_, m) in enumerate(items)})
    return new, None


def _former_places(old: list[Any], new: list[Any]) -> list[int | None]:
    """Where each item of an edited list was before. A changed one is matched with its likest."""
    before, after = list(map(canonical, old)), list(map(canonical, new))
    found = {n: n for n, item in enumerate(after) if len(old) == len(new) and item == before[n]}
    free: dict[bytes, list[int]] = {}
    for n in reversed(range(len(old))):
        if n not in found:
            free.setdefault(before[n], []).append(n)
    found |= {
        n: free[item].pop() for n, item in enumerate(after) if n not in found and free.get(item)
    }
    left = sorted(n for places in free.values() for n in places)
    changed = [n for n in range(len(new)) if n not in found]
    if len(left) * len(changed) > _MOST_COMPARISONS:
        found |= zip(changed, left, strict=False)
    else:
        taken = set()
        for _, n, was in sorted(
            (-_shared(old[was], new[n]), n, was) for n in changed for was in left
        ):
            if n not in found and was not in taken:
                found[n] = was
                taken.add(was)
    return [found.get(n) for n in range(len(new))]


def _shared(one: Any, other: Any) -> int:
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return 0
    return sum(one[name] == other[name] for name in one.keys() & other.keys())


def _same(one: Any, other: Any) -> bool:
    return canonical(one) == canonical(other)
