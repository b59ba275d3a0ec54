"""`sayso serve`."""

import logging
import os
import signal
import sys
import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

from sayso.cli import options
from sayso.cli.parameters import Option
from sayso.cli.screen import say
from sayso.connect import connect, is_server, resolve
from sayso.core.errors import PolicyError, SaysoError, UsageError
from sayso.core.principal import SYSTEM
from sayso.core.text import one_line
from sayso.server.rates import MEBIBYTES, REQUESTS, Rates

if TYPE_CHECKING:
    from sayso.service.accounts.oidc import Provider

DEFAULT_PORT = 8420
log = logging.getLogger("sayso")


def _option(metavar: str, help: str, variable: str | None = None) -> object:
    return Option(metavar=metavar, help=help, envvar=variable)


def serve(
    url: options.Url = None,
    host: Annotated[str, _option("ADDRESS", "Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = DEFAULT_PORT,
    policy: Annotated[str | None, _option("FILE", "A policy for all agents.")] = None,
    app: Annotated[str | None, _option("MODULE:GATE", "Also be this gate's worker.")] = None,
    public_url: Annotated[
        str | None, _option("URL", "Where people reach it, with any prefix.", "SAYSO_PUBLIC_URL")
    ] = None,
    proxy: Annotated[
        list[str] | None,
        _option("NETWORK", "Believe X-Forwarded-For from here. [default: loopback]", "SAYSO_PROXY"),
    ] = None,
    oidc_issuer: Annotated[
        str | None, _option("URL", "Offer single sign-on.", "SAYSO_OIDC_ISSUER")
    ] = None,
    oidc_client_id: Annotated[
        str | None,
        _option("ID", "Its secret is read from SAYSO_OIDC_CLIENT_SECRET.", "SAYSO_OIDC_CLIENT_ID"),
    ] = None,
    oidc_trust_email: Annotated[
        bool,
        Option(
            "--oidc-trust-email",
            envvar="SAYSO_OIDC_TRUST_EMAIL",
            help="For a provider that sends no email_verified, and lets nobody pick an address.",
        ),
    ] = False,
    oidc_group: Annotated[
        list[str] | None,
        _option(
            "RULE", "THEIRS=role:ROLE or THEIRS=group:NAME. May be repeated.", "SAYSO_OIDC_GROUP"
        ),
    ] = None,
    oidc_groups_claim: Annotated[
        str, _option("NAME", "The claim that lists groups.", "SAYSO_OIDC_GROUPS_CLAIM")
    ] = "groups",
    token_requests: Annotated[
        int,
        Option(min=1, envvar="SAYSO_TOKEN_REQUESTS", help="Requests a minute for each token."),
    ] = REQUESTS,
    token_mib: Annotated[
        int, Option(min=1, envvar="SAYSO_TOKEN_MIB", help="MiB a minute for each token.")
    ] = MEBIBYTES,
) -> None:
    """Run the inbox, the JSON API and the background duties in one process."""
    from sayso.policy.loader import read_text
    from sayso.requests.accounts import CheckReviewers
    from sayso.requests.policies import ApplyPolicy
    from sayso.server.launch import serving
    from sayso.server.site import Site
    from sayso.service.accounts.sign_in import first_link
    from sayso.service.local import LocalService
    from sayso.service.policies.versions import checked, missing_secrets

    provider = _provider(
        oidc_issuer, oidc_client_id, oidc_trust_email, oidc_group or [], oidc_groups_claim
    )
    text = "" if policy is None else read_text(policy)
    if policy is not None:
        checked(text, policy, secrets=True)
    gate = None
    if app:
        from sayso.cli.gates import load_gate

        gate = load_gate(app)
        url = url or (None if is_server(gate.url) else gate.url)
    url = resolve(url)
    if is_server(url):
        raise UsageError(f"{url} is a server. Give --url a SQLite path or postgresql://…")
    service = connect(url, SYSTEM, create=True)
    assert isinstance(service, LocalService)
    warnings = []
    if policy is not None:
        warnings = service.ask(CheckReviewers(text, policy))
        start = ApplyPolicy(text, policy, at_start=True, written_at=os.path.getmtime(policy))
        if (version := service.ask(start)).text != text:
            warnings.append(
                f"{policy} is not in force, since {version.applied_by} applied version "
                f"{version.number} after it. `sayso policy apply` would put it back."
            )
    for problem in missing_secrets(service, operator_only=True):
        raise PolicyError(problem)
    # An agent's own policy must not be able to keep the server from starting.
    warnings += missing_secrets(service)

    with ExitStack() as stops:
        site = Site(service, public_url, provider, Rates(token_requests, token_mib))
        server = stops.enter_context(serving(site, host, port, proxies=proxy or ()))
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        log.setLevel(logging.INFO)
        stopping = _on_signals()
        if gate:
            gate.redirect(url)
            stops.enter_context(gate.worker().start())
        link = first_link(service)
        say("sayso is serving ", (server.url, "bold"), f" from {service.url}")
        if link:
            say("Sign in as the admin. This link works once, within an hour:")
            say("  ", (server.url + link, "cyan"))
        if host not in ("127.0.0.1", "::1", "localhost") and not server.url.startswith("https:"):
            warnings.append("Tokens cross the network unencrypted. Put a TLS proxy in front.")
        for warning in warnings:
            print(f"Warning: {one_line(warning, 400)}", file=sys.stderr)
        while not stopping.wait(1):
            if not server.running:
                raise SaysoError("The server stopped. The log above says why.")


def _provider(
    issuer: str | None, client_id: str | None, trust_email: bool, rules: list[str], claim: str
) -> "Provider | None":
    if not (issuer or client_id or rules):
        return None
    if not (issuer and client_id):
        raise UsageError("Single sign-on needs both --oidc-issuer and --oidc-client-id.")
    from sayso.service.accounts.oidc import Provider
    from sayso.service.accounts.provider_claims import GroupRules

    secret = os.environ.get("SAYSO_OIDC_CLIENT_SECRET") or None
    return Provider(
        issuer, client_id, secret, trust_email=trust_email, groups=GroupRules(rules, claim)
    )


def _on_signals() -> threading.Event:
    """The first signal sets the event, so running tools can finish. A second ends the process."""
    stopping = threading.Event()

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stopping.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    return stopping
