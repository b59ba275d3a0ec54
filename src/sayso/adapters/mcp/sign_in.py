"""Signing in to a remote server with OAuth.

A browser opens only for `sayso mcp --sign-in`, since no client would wait for it. The proxy then
uses and refreshes the stored tokens.
"""

from collections.abc import AsyncGenerator, Sequence
from functools import cached_property
from pathlib import Path

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    UserAuth,
    authorize_in_browser,
)

from sayso.adapters.mcp.address import Address, state_folder
from sayso.core.errors import SaysoError, UsageError
from sayso.core.ids import key_of
from sayso.core.text import one_line

ADVICE = "A person has to run this `sayso mcp` command with --sign-in, or give it a --header."


class SignIn(httpx2.Auth):
    """Adds the stored token to a request. It does nothing until someone has signed in."""

    def __init__(self, address: Address) -> None:
        if not address.can_sign_in:
            raise UsageError("Signing in needs a server's URL, with no other credentials given.")
        self._address, self._url = address, address.words[0]
        self._folder: Path = state_folder() / "sign-ins" / key_of(self._url, address.account)

    @cached_property
    def _auth(self) -> UserAuth:
        store = FileOAuthStore(self._folder, encryption_key=None)
        return OAuthApp("sayso", store=store).auth(self._url, user_id="local")

    def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        if self._folder.exists():
            return self._auth.async_auth_flow(request)
        return super().async_auth_flow(request)

    async def begin(self, scopes: Sequence[str] = ()) -> None:
        try:
            params = await self._challenge()
            if scopes:
                wanted = dict.fromkeys([*params.get("scope", "").split(), *scopes])
                params["scope"] = " ".join(wanted)
            await authorize_in_browser(self._auth, Challenge(server_url=self._url, params=params))
        except (OAuthError, httpx2.HTTPError) as error:
            cause = explained(error) if isinstance(error, OAuthError) else type(error).__name__
            raise SaysoError(f"Cannot sign in to {self._address.label}: {cause}") from None

    async def _challenge(self) -> dict[str, str]:
        """A refusal names the server's metadata and scopes. Without one, the SDK looks for them."""
        ping = {"jsonrpc": "2.0", "id": 0, "method": "ping"}
        headers = {"accept": "application/json, text/event-stream", **self._address.headers}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=30) as http,
            http.stream("POST", self._url, json=ping) as response,
        ):
            challenge = Challenge.from_response(response, self._url)
        return dict(challenge.params) if challenge else {}

    async def end(self) -> bool:
        """Delete the tokens. Returns whether the authorization server has revoked them too."""
        if not self._folder.exists():
            raise UsageError(f"Nobody has signed in to {self._address.label} with these options.")
        try:
            return await self._auth.delete_tokens()
        except OAuthError as error:
            raise SaysoError(f"Cannot sign out: {explained(error)}") from None


def explained(error: OAuthError) -> str:
    said = f"{one_line(str(error), 300).rstrip('.')}."
    if isinstance(error, PreRegistrationRequiredError):
        return "it does not let a new client register. Give a token with --header."
    if not isinstance(error, AuthorizationRequiredError):
        return said
    if error.challenge and error.challenge.insufficient_scope:
        scopes = one_line(" ".join(error.challenge.scopes), 200)
        return f"{said} A person has to sign in again, with --sign-in --scope '{scopes}'."
    return f"{said} {ADVICE}"
