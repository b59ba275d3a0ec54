"""Argon2 hashes. Each takes about 100 ms and 64 MiB, so only two are worked on at once."""

import threading
import unicodedata
from functools import cache

from pwdlib import PasswordHash

from sayso.core.errors import UsageError

SHORTEST, LONGEST = 12, 256
_turns = threading.Semaphore(2)
_hasher = PasswordHash.recommended()


def _normal(password: str) -> str:
    """A phone and a desktop may type one accented letter in different ways."""
    return unicodedata.normalize("NFKC", password)


def hashed(password: str, name: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise UsageError(f"A password has {SHORTEST} to {LONGEST} characters.")
    if password.casefold() == name.casefold() or len(set(password)) < 5:
        raise UsageError("That password is too easy to guess. Try a few unrelated words.")
    with _turns:
        return _hasher.hash(_normal(password))


@cache
def _decoy() -> str:
    return _hasher.hash("decoy")


def matches(password: str, stored: str | None) -> bool:
    """With no stored hash it takes as long, so the time does not tell which names exist."""
    with _turns:
        return _hasher.verify(_normal(password), stored or _decoy()) and stored is not None
