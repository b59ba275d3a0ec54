"""An open action's secret arguments, which are stored apart from it and never in the clear."""

from secrets import token_hex

from msgspec import Struct, json

from sayso.core.action import Action, Arguments, Marks
from sayso.core.ids import digest
from sayso.service.engine import keyring, records
from sayso.store.transaction import Transaction


class Secrets(Struct, frozen=True, array_like=True):
    salt: str
    """It is encrypted and erased with them, so their digest cannot be tried against guesses."""
    arguments: Arguments
    marks: Marks = {}
    """The part of `as_sent` that holds secrets. Format 1 has none."""


class Withheld(Struct, frozen=True):
    """Stands for credentials that no key could encrypt. Their host sends them with each event."""

    salt: str
    names: list[str]


def keep(
    ctx: Transaction, id: str, arguments: Arguments, marks: Marks, ring: keyring.Keyring | None
) -> str:
    """Returns the digest that binds the action to them."""
    place, salt = records.SECRETS.key(id), token_hex(16)
    if ring is None:
        ctx.put(place, Withheld(salt, list(arguments)))
        return digest(_lent_text(salt, arguments).encode())
    text = json.encode(Secrets(salt, arguments, marks)).decode()
    ctx.put(place, ring.encrypt(place, text))
    return digest(text.encode())


def read(ctx: Transaction, action: Action, lent: Arguments | None) -> Secrets | Withheld | None:
    """None if they are gone or were tampered with. Without the key this raises `MissingKey`."""
    place = records.SECRETS.key(action.id)
    text, withheld = ctx.doc(place), None
    # A list is from format 1, until the first process with a key encrypts it.
    if text and text.startswith('"'):
        text = keyring.decrypt(ctx, place, text.strip('"'))
    elif text and text.startswith("{") and (withheld := ctx.get(place, Withheld)):
        given = {name: (lent or {}).get(name) for name in withheld.names}
        text = _lent_text(withheld.salt, given)
    if text and digest(text.encode()) == action.secret_digest:
        return json.decode(text, type=Secrets)
    return withheld


def _lent_text(salt: str, arguments: Arguments) -> str:
    return json.encode(Secrets(salt, arguments), order="sorted").decode()
