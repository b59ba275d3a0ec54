"""The host of a URL or an e-mail address. A form that two parsers could read apart is refused."""

import ipaddress
import re

from sayso.core.errors import Unclear

_HOST = r"(?P<host>[A-Za-z0-9_.-]++)"
# Other schemes need not go to their host, as `file://host/` and `javascript://host/` do not.
_URL = re.compile(
    rf"(?ai:https?|wss?|s?ftp|ssh|git)://(?:[A-Za-z0-9_.~%:+-]*+@)?(?:{_HOST}|\[(?P<v6>[0-9A-Fa-f:.]++)\])"
    r"(?::[0-9]*+)?(?:[/?#][^\s\x00-\x1f]*+)?"
)
# A `%` or `!` before the `@` asks some mail servers to pass the message on to another host.
_ADDRESS = re.compile(rf"(?!=\?)[A-Za-z0-9_.+'=-]++@{_HOST}")
_NAMED = re.compile(r"""(?:[\w .'-]*+|"[\w .,'-]*+" *+)<([^<>]*+)>""")


def of_url(url: str) -> str:
    if not (found := _URL.fullmatch(url)):
        raise Unclear("a URL is not of the plain form https://host/path, with its host in ASCII")
    return _address(found["v6"]) if found["v6"] else _name(found["host"])


def of_email(address: str) -> str:
    named = _NAMED.fullmatch(address)
    if not (found := _ADDRESS.fullmatch(named[1] if named else address)):
        raise Unclear("an e-mail address is not one plain address in ASCII")
    return _name(found["host"])


def _name(host: str) -> str:
    host = host.lower().removesuffix(".")
    labels = host.split(".")
    if not all(labels):
        raise Unclear("a host's name has an empty part")
    # Browsers and resolvers take `0x7f.1` and `2130706433` for addresses too.
    return _address(host) if re.fullmatch(r"[0-9]+|0x[0-9a-f]*", labels[-1]) else host


def _address(host: str) -> str:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        raise Unclear("a host is an IP address in an unusual form") from None
    return str(getattr(address, "ipv4_mapped", None) or address)
