"""Single sign-on: OpenID Connect's code flow, with PKCE."""

from collections.abc import Iterator
from contextlib import contextmanager
from hmac import compare_digest
from typing import Any
from urllib.parse import urlsplit

from httpx2 import HTTPError
from msgspec import Struct

from sayso.core.errors import MissingExtra, Unauthenticated, UsageError
from sayso.core.ids import digest, key_of
from sayso.core.text import one_line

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


class ProviderIdentity(Struct, frozen=True):
    """Who the provider says this is."""

    subject: str
    email: str | None
    verified: bool


class _Client(OAuth2Mixin[Any], OpenIDMixin, BaseApp[Any]):
    client_cls = OAuth2Client


class Provider:
    """A sign-in's secrets all derive from a seed in the browser, so any copy can finish it."""

    def __init__(
        self, issuer: str, client_id: str, client_secret: str | None, *, trust_email: bool = False
    ) -> None:
        local = issuer.startswith("http://") and urlsplit(issuer).hostname in _LOOPBACK
        if not (issuer.startswith("https://") or local):
            raise UsageError(f"The OIDC issuer must be an https:// URL, not {one_line(issuer, 80)}")
        self._issuer = issuer.rstrip("/")
        self._trust_email = trust_email
        self._client = _Client(
            FrameworkIntegration("sayso"),
            client_id=client_id,
            client_secret=client_secret,
            server_metadata_url=f"{self._issuer}/.well-known/openid-configuration",
            client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 10},
        )

    def begin(self, seed: str, callback: str) -> str:
        """The provider's page to send the browser to."""
        with self._talking():
            secrets = {name: _derived(seed, name) for name in ("state", "nonce", "code_verifier")}
            return str(self._client.create_authorization_url(callback, **secrets)["url"])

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
            if (
                "email_verified" not in claims
                and "userinfo_endpoint" in self._client.server_metadata
            ):
                claims.update(self._client.userinfo(token={**token, "userinfo": claims}))
        email, verified = claims.get("email"), claims.get("email_verified", self._trust_email)
        return ProviderIdentity(
            key_of(self._issuer, str(claims["sub"])),
            email if isinstance(email, str) and email.isprintable() else None,
            verified is True or verified == "true",
        )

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
