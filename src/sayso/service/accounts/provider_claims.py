"""What a provider's claims prove about a person, and the rights that their groups give."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from sayso.core.errors import Unauthenticated, UsageError
from sayso.core.ids import checked_name, key_of
from sayso.core.principal import Role
from sayso.core.text import one_line
from sayso.policy.model import GROUP

Claims = Mapping[str, Any]
_ROLE = "role:"
_ROLES = (Role.ADMIN, Role.REVIEWER, Role.AUDITOR)
"""Someone who is given several has the first."""


class Vendor(Enum):
    GOOGLE = "Google"
    ENTRA = "Entra"
    OTHER = "other"


_VENDORS = {
    "accounts.google.com": Vendor.GOOGLE,
    "login.microsoftonline.com": Vendor.ENTRA,
    "login.microsoftonline.us": Vendor.ENTRA,
    "login.partner.microsoftonline.cn": Vendor.ENTRA,
    "sts.windows.net": Vendor.ENTRA,
    "ciamlogin.com": Vendor.ENTRA,
}


def vendor_of(issuer: str) -> Vendor:
    host = f".{urlsplit(issuer).hostname}"
    return next((one for name, one in _VENDORS.items() if host.endswith(f".{name}")), Vendor.OTHER)


class Rights(Struct, frozen=True):
    role: Role | None = None
    """None if roles are not the provider's to give."""
    groups: dict[str, bool] = {}
    """For each group that the provider governs, whether they are in it."""
    barred: bool = False
    """Roles are the provider's to give, and it gives them none."""


class ProviderIdentity(Struct, frozen=True):
    """Who the provider says this is."""

    subject: str
    id: str
    """What an admin can look up at the provider: Entra's object id, and elsewhere the subject."""
    email: str | None
    """Only an address that the provider's word proves."""
    rights: Rights


class GroupRules:
    """Each rule is `THEIRS=role:ROLE` or `THEIRS=group:NAME`."""

    def __init__(self, rules: Iterable[str] = (), claim: str = "groups") -> None:
        self.claim = claim
        self._roles: dict[Role, set[str]] = {}
        self._groups: dict[str, set[str]] = {}
        for rule in rules:
            theirs, _, ours = rule.rpartition("=")
            if theirs and ours in [_ROLE + role for role in _ROLES]:
                self._roles.setdefault(Role(ours.removeprefix(_ROLE)), set()).add(theirs)
            elif theirs and ours.startswith(GROUP):
                group = checked_name("group name", ours.removeprefix(GROUP))
                self._groups.setdefault(group, set()).add(theirs)
            else:
                raise UsageError(
                    "--oidc-group takes THEIRS=group:NAME, or THEIRS=role:ROLE with admin, "
                    f"reviewer or auditor, not '{one_line(rule, 80)}'."
                )

    def __bool__(self) -> bool:
        return bool(self._roles or self._groups)

    def rights(self, claims: Claims) -> Rights:
        if not self:
            return Rights()
        given, elsewhere = claims.get(self.claim), claims.get("_claim_names")
        is_elsewhere = isinstance(elsewhere, dict) and self.claim in elsewhere
        if given is None and (is_elsewhere or (self.claim == "groups" and claims.get("hasgroups"))):
            raise Unauthenticated(
                "You are in too many groups for the provider to list. Ask an admin to have it "
                "send only the groups that are assigned to this application."
            )
        listed = given if isinstance(given, list) else [given]
        held = {one for one in listed if isinstance(one, str)}
        role = next((role for role in _ROLES if held & self._roles.get(role, set())), None)
        groups = {ours: bool(held & theirs) for ours, theirs in self._groups.items()}
        return Rights(role, groups, barred=bool(self._roles) and role is None)


def identify(
    issuer: str, claims: Claims, groups: GroupRules, *, trust_email: bool
) -> ProviderIdentity:
    subject = id = str(claims["sub"])
    email = claims.get("email")
    email = email if isinstance(email, str) and email.isprintable() else ""
    match vendor_of(issuer):
        case Vendor.GOOGLE:
            # Anyone can keep a personal account under an address that they once could read.
            if not (claims.get("hd") or email.lower().endswith(("@gmail.com", "@googlemail.com"))):
                raise Unauthenticated(
                    "This is a personal Google account, which proves nothing about its address. "
                    "Use one of your organisation's Google Workspace."
                )
            proven = claims.get("email_verified")
        case Vendor.ENTRA:
            if (
                not claims.get("oid")
                or claims.get("tid") not in urlsplit(issuer).path.split("/")[1:]
            ):
                raise Unauthenticated("Entra did not give an object id in this server's tenant.")
            # Its `email` is whatever someone typed, unless the domain's owner is verified.
            id, proven = str(claims["oid"]), claims.get("xms_edov")
        case Vendor.OTHER:
            proven = claims.get("email_verified", trust_email)
    address = email if email and proven in (True, "true", "1") else None
    return ProviderIdentity(key_of(issuer, subject), id, address, groups.rights(claims))
