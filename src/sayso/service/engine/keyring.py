"""The store's own keys, which are kept in it encrypted under `SAYSO_KEY`.

So a rotation rewrites one record, and the digests that recognise a repeated call stay the same.
"""

import contextlib
import hmac
import os
import tempfile
from base64 import b64decode, b64encode
from secrets import token_hex

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Struct, json
from msgspec.structs import replace

from sayso.core.errors import MissingKey
from sayso.service.engine import records
from sayso.store.transaction import Transaction

_SHORTEST = 32
_NONCE = 24
_opened: dict[tuple[str, str | None], "Keyring"] = {}
"""By store and `SAYSO_KEY`, so that a call which outlasts a rotation can still be finished."""


class Keyring(Struct, frozen=True):
    digests: str
    ciphers: dict[str, str]
    """By name. The last one encrypts, and each rotation adds one."""
    retired: tuple[str, ...] = ()
    """Digests of earlier values of `SAYSO_KEY`, so that a rolling deploy cannot rotate back."""

    def digest(self, text: str) -> str:
        return hmac.digest(_bytes(self.digests), _bytes(text), "sha256").hex()

    def encrypt(self, place: str, text: str) -> str:
        """The result can be decrypted only as the record whose key is `place`."""
        name = next(reversed(self.ciphers))
        return f"{name}:{_encrypt(self.ciphers[name], place, text)}"

    def decrypt(self, place: str, token: str) -> str | None:
        name, _, body = token.partition(":")
        return _decrypt(self.ciphers[name], place, body) if name in self.ciphers else None


def decrypt(ctx: Transaction, place: str, token: str) -> str | None:
    """None if it was tampered with."""
    name = token.partition(":")[0]
    ring = _opened.get((ctx.store.url, os.environ.get("SAYSO_KEY")))
    if ring is None or name not in ring.ciphers:
        ring = load(ctx)
    if name not in ring.ciphers:
        raise MissingKey("This was encrypted under a SAYSO_KEY that has been reset. Cancel it.")
    return ring.decrypt(place, token)


def load(ctx: Transaction) -> Keyring:
    """The store's keys. This makes them on first use, and rotates them if it is asked to."""
    place = records.KEYRING.key()
    stored = ctx.get(place, str)
    key = _variable("SAYSO_KEY") or _from_file(ctx.store.url, create=stored is None)
    if stored is None:
        ring = _save(ctx, key, Keyring(token_hex(32), {}))
        _encrypt_format_1(ctx, ring)
    elif text := _decrypt(key, place, stored):
        ring = json.decode(text, type=Keyring)
    elif (old := _variable("SAYSO_OLD_KEY")) and (text := _decrypt(old, place, stored)):
        ring = json.decode(text, type=Keyring)
        if ring.digest(key) not in ring.retired:
            ring = _save(ctx, key, replace(ring, retired=(*ring.retired, ring.digest(old))))
    else:
        raise MissingKey(
            f"The secrets in {ctx.store.url} are encrypted under another key. Set SAYSO_KEY to "
            "that one, or to change it, give that one as SAYSO_OLD_KEY."
        )
    if place not in ctx.changes.records:
        _opened[ctx.store.url, os.environ.get("SAYSO_KEY")] = ring
    return ring


def _save(ctx: Transaction, key: str, ring: Keyring) -> Keyring:
    ring = replace(ring, ciphers=ring.ciphers | {token_hex(4): token_hex(32)})
    place = records.KEYRING.key()
    ctx.put(place, _encrypt(key, place, json.encode(ring).decode()))
    ctx.changes.erases = True
    return ring


def _encrypt_format_1(ctx: Transaction, ring: Keyring) -> None:
    """The process that migrated the store may have had no key."""
    for place, _ in ctx.store.records(records.SECRETS.prefix()):
        if (doc := ctx.doc(place)) and doc.startswith("["):
            ctx.put(place, ring.encrypt(place, doc))


def _variable(name: str) -> str | None:
    key = os.environ.get(name, "").strip()
    if 0 < len(key) < _SHORTEST:
        raise MissingKey(f"{name} needs {_SHORTEST} characters or more: `openssl rand -hex 32`.")
    return key or None


def _from_file(url: str, *, create: bool) -> str:
    if not os.path.isabs(url):
        how = "the output of `openssl rand -hex 32`" if create else "the key that the others have"
        raise MissingKey(
            f"Secrets in {url} are encrypted, and SAYSO_KEY is not set. Set it to {how}, in "
            "every process that opens the database."
        )
    path = f"{url}.key"
    try:
        if create and not os.path.exists(path):
            _make_file(path)
        with open(path, errors="surrogateescape") as file:
            key = file.read().strip()
    except OSError as error:
        raise MissingKey(
            f"Secrets are encrypted, SAYSO_KEY is not set, and {path} cannot be used: "
            f"{error.strerror}. Set SAYSO_KEY, or put that file back."
        ) from None
    if len(key) < _SHORTEST:
        raise MissingKey(f"{path} holds no key. Set SAYSO_KEY, or put that file back.")
    return key


def _make_file(path: str) -> None:
    """It is private, and appears whole or not at all. Of two processes, the first one wins."""
    folder = os.path.dirname(path)
    with tempfile.NamedTemporaryFile("w", dir=folder) as file:
        print(token_hex(32), file=file, flush=True)
        os.fsync(file.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(file.name, path)
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _encrypt(key: str, place: str, text: str) -> str:
    nonce = os.urandom(_NONCE)
    body = _cipher(key, nonce).encrypt(nonce[:12], text.encode(), place.encode())
    return b64encode(nonce + body).decode()


def _decrypt(key: str, place: str, token: str) -> str | None:
    try:
        data = b64decode(token)
        nonce, body = data[:_NONCE], data[_NONCE:]
        return _cipher(key, nonce).decrypt(nonce[:12], body, place.encode()).decode()
    except (InvalidTag, ValueError):
        return None


def _cipher(key: str, nonce: bytes) -> AESGCM:
    """Each value has an AES key of its own, so no number of them wears a key out."""
    return AESGCM(hmac.digest(_bytes(key), nonce, "sha256"))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
