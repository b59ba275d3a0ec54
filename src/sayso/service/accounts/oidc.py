"""Single sign-on: OpenID Connect's code flow, with PKCE."""

from collections.abc import Iterator
from contextlib import contextmanager
from hmac import compare_digest
from typing import Any
from urllib.parse import urlsplit

from httpx2 import HTTPError

from sayso.core.errors import MissingExtra, Unauthenticated, UsageError
from sayso.core.ids import digest
from sayso.core.text import one_line
from sayso.service.accounts.provider_claims import (
    GroupRules,
    ProviderIdentity,
    Vendor,
    identify,
    vendor_of,
)

try:
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.base_client import (
        BaseApp,
        FrameworkIntegration,
        OAuth2Mixin,
        OpenIDMixin,
    )
    from authlib.integrations.httpx_client import OAuth2Client
except ImportError:
    raise MissingExtra.named("oidc", "Single sign-on") from None

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class _Client(OAuth2Mixin[Any], OpenIDMixin, BaseApp[Any]):
    client_cls = OAuth2Client


class Provider:
    """A sign-in's secrets all derive from a seed in the browser, so any copy can finish it."""

    def __init__(
        self,
        issuer: str,
        client_id: str,
        client_secret: str | None,
        *,
        trust_email: bool = False,
        groups: GroupRules | None = None,
    ) -> None:
        local = issuer.startswith("http://") and urlsplit(issuer).hostname in _LOOPBACK
        if not (issuer.startswith("https://") or local):
            raise UsageError(f"The OIDC issuer must be an https:// URL, not {one_line(issuer, 80)}")
        self._issuer = issuer.rstrip("/")
        self._trust_email = trust_email
        self._vendor, self._groups = vendor_of(issuer), groups or GroupRules()
        if groups and self._vendor is Vendor.GOOGLE:
            raise UsageError("Google sends no groups. Leave --oidc-group out.")
        if trust_email and self._vendor is not Vendor.OTHER:
            raise UsageError(
                f"An address from {self._vendor.value} cannot be taken on trust. Leave "
                "--oidc-trust-email out, and see docs/guides/sign-on.md."
            )
        self._client = _Client(
            FrameworkIntegration("sayso"),
            client_id=client_id,
            client_secret=client_secret,
            server_metadata_url=f"{self._issuer}/.well-known/openid-configuration",
            client_kwargs={"code_challenge_method": "S256", "timeout": 10},
        )

    def begin(self, seed: str, callback: str) -> str:
        """The provider's page to send the browser to."""
        with self._talking():
            secrets = {name: _derived(seed, name) for name in ("state", "nonce", "code_verifier")}
            page = self._client.create_authorization_url(callback, scope=self._scope(), **secrets)
            return str(page["url"])

    def finish(self, seed: str, callback: str, answer: dict[str, str]) -> ProviderIdentity:
        state = answer.get("state", "").encode()
        if not (seed and compare_digest(state, _derived(seed, "state").encode())):
            raise Unauthenticated("This sign-in began in another browser, or long ago. Try again.")
        if "code" not in answer:
            cause = answer.get("error_description") or answer.get("error") or "no reason given"
            raise Unauthenticated(f"The provider did not sign you in: {one_line(cause)}")
        with self._talking():
            token = self._client.fetch_access_token(
                callback, code=answer["code"], code_verifier=_derived(seed, "code_verifier")
            )
            claims = self._client.parse_id_token(token, _derived(seed, "nonce"))
            if claims is None:
                raise ValueError("the provider sent no ID token")
            # Entra's `xms_edov` speaks only of the address in the ID token.
            if self._vendor is Vendor.OTHER and "userinfo_endpoint" in self._client.server_metadata:
                if "email_verified" not in claims:
                    claims.update(self._client.userinfo(token={**token, "userinfo": claims}))
                elif self._groups and self._groups.claim not in claims:
                    more = self._client.userinfo(token={**token, "userinfo": claims})
                    claims[self._groups.claim] = more.get(self._groups.claim)
        return identify(self._issuer, claims, self._groups, trust_email=self._trust_email)

    def _scope(self) -> str:
        scopes = ["openid", "email"]
        if self._vendor is Vendor.ENTRA:
            scopes.append("profile")  # Without it there is no object id.
        # Some providers send groups only for this scope, and others refuse one that they lack.
        if self._groups and "groups" in self._client.server_metadata.get("scopes_supported", ()):
            scopes.append("groups")
        return " ".join(scopes)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            named = str(self._client.load_server_metadata().get("issuer"))
            if named.rstrip("/") != self._issuer:
                raise ValueError(f"the provider calls itself {named}")
            yield
        except (AuthlibBaseError, HTTPError, ValueError, RuntimeError) as error:
            cause = one_line(str(error) or type(error).__name__)
            raise Unauthenticated(f"Single sign-on with {self._issuer} failed: {cause}") from None


def _derived(seed: str, purpose: str) -> str:
    return digest(f"{purpose} {seed}".encode())
