"""Make text from users and models safe to store and honest to show."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

TEXT_LIMIT = 64 * 1024
"""For reasoning, reasons and errors."""
_ALIKE = 0.85
_NOT_PLAIN = re.compile(r"[^\n\t -~]")
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Zl", "Zp"})
# Letters and marks that draw nothing: fillers, and selectors that can smuggle bytes.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0e\uffa0"
    r"\U000e0000-\U000e0fff]"
)


def visible(text: str) -> str:
    """Spell out control, bidi and zero-width characters. Newlines and tabs stay."""
    return _NOT_PLAIN.sub(_spell, text.replace("\r\n", "\n"))


def _spell(match: re.Match[str]) -> str:
    character = match.group()
    if unicodedata.category(character) in _HIDDEN_CATEGORIES or _BLANK.match(character):
        return f"⟨U+{ord(character):04X}⟩"
    return character


def one_line(text: str, limit: int = 200) -> str:
    """For a log line, a subject or a table cell."""
    if len(text) <= limit and text.isascii() and text.isprintable():
        return text
    line = " ".join(visible(text[: limit * 4]).split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


def clip(text: str, limit: int) -> str:
    """Text that can be stored: at most `limit` bytes of UTF-8, with a mark where it was cut."""
    if len(text) <= limit and text.isascii():
        return text
    data = text.encode(errors="backslashreplace")
    if len(data) <= limit:
        return data.decode()
    kept = data[: max(limit - 48, 0)].decode(errors="ignore")
    return f"{kept}… [cut: {len(data):,} bytes in all]"


@lru_cache(maxsize=2048)
def label(name: str) -> str:
    """`order_id` and `orderId` both read as "Order id"."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[_\-.]+", " ", name).strip().lower()
    return words.capitalize() or name


def suggestion(word: object, choices: Iterable[str]) -> str:
    """A " Did you mean …?" to end a message with, or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(str(word)[:200], list(choices), n=1)
    return did_you_mean(close[0] if close else None)


def did_you_mean(name: str | None) -> str:
    return f" Did you mean '{name}'?" if name else ""


def respelt(word: str, names: Iterable[str]) -> str | None:
    """Another name that differs from the word only by case, spaces or punctuation."""
    return next((n for n in sorted(names) if n != word and _letters(n) == _letters(word)), None)


def misspelt(word: str, names: Iterable[str]) -> str | None:
    """The name that the word is a slip or two away from. Another number makes another name."""
    from difflib import SequenceMatcher

    def likeness(name: str) -> float:
        one, other = _letters(word), _letters(name)
        if name == word or re.findall(r"\d+", one) != re.findall(r"\d+", other):
            return 0
        swapped = sum(a != b for a, b in zip(one, other, strict=False))
        is_slip = len(one) == len(other) > 2 and swapped <= 1 + (sorted(one) == sorted(other))
        return max(SequenceMatcher(None, one, other).ratio(), _ALIKE * is_slip)

    likest = max(sorted(names), key=likeness, default=None)
    return likest if likest is not None and likeness(likest) >= _ALIKE else None


def _letters(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", name.casefold())


def not_one_of(what: str, word: object, choices: Iterable[str]) -> str:
    options = [str(choice) for choice in choices]
    return f"{word!r} is not a {what}: use {', '.join(options)}.{suggestion(word, options)}"


def percent(share: float) -> str:
    """Never rounded to a whole 0% or 100% that it is not."""
    text = f"{share:.1%}" if share < 0.1 or share > 0.9 else f"{share:.0%}"
    if 0 < share < 1 and text in ("0.0%", "100.0%"):
        return "<0.1%" if share < 0.5 else ">99.9%"
    return text.replace(".0%", "%")
