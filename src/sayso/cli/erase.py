"""`sayso erase`."""

from typing import Annotated

from msgspec.structs import replace

from sayso.cli import options
from sayso.cli.options import Json
from sayso.cli.parameters import Option
from sayso.cli.screen import confirm, say
from sayso.core.errors import NotFound, UsageError
from sayso.requests.audit import Erase, Erased
from sayso.requests.protocol import Service


@options.as_named_operator
def erase(
    service: Service,
    subject: Annotated[
        str | None, Option(metavar="ID", help="Every run `on_behalf_of` this person.")
    ] = None,
    run: options.RunId = None,
    tenant: Annotated[
        str | None,
        Option(metavar="NAME", help="A whole tenant, or whose subject or run it is."),
    ] = None,
    no_tenant: Annotated[
        bool, Option("--no-tenant", help="Only among the runs that are no tenant's.")
    ] = False,
    agent: Annotated[
        str | None, Option(metavar="NAME", help="Whose run, if two agents have that id.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count.")] = False,
    yes: options.Yes = False,
    as_json: Json = False,
) -> None:
    """Erase one person, one run or one tenant, with their sub-runs, for good.

    It cancels what is open, and erases arguments, conversations, checkpoints, search entries and
    the id itself. The audit log still verifies, and no erased call can run again.
    """
    request = Erase(subject, run, tenant, agent, dry_run, no_tenant)
    if not (yes or dry_run):
        found = _matched(service.ask(replace(request, dry_run=True)))
        _tell(found, "This erases", "cancels")
        if found.unsettled:
            _warn("Running or unknown, and harder to resolve afterwards", found.unsettled)
        try:
            agreed = confirm("Erase them, for good?")
        except EOFError:
            raise UsageError("Nothing was erased. With nobody to ask, give --yes.") from None
        if not agreed:
            raise UsageError("Nothing was erased.")
    erased = _matched(service.ask(request))
    if as_json:
        options.print_json(erased)
        return
    _tell(erased, *(("Would erase", "cancel") if dry_run else ("Erased", "cancelled")))
    _warn("Running or unknown, so they may still take or have taken effect", erased.unsettled)
    _warn("No worker discarded the staged copies of these, so remove them", erased.undiscarded)
    _warn("Other runs' actions hold the id too, and stay as they are", erased.mentions)


def _matched(erased: Erased) -> Erased:
    if not erased.matched:
        others = f" Other runs' actions hold the id: {', '.join(erased.mentions)}."
        raise NotFound(f"Nothing matched, so nothing was erased.{others * bool(erased.mentions)}")
    return erased


def _tell(erased: Erased, erase: str, cancel: str) -> None:
    people = f" for {erased.subjects:,} people" if erased.subjects > 1 else ""
    extent = f"{erased.runs:,} run(s){people} with {erased.actions:,} action(s)"
    say(f"{erase} {extent}, and {cancel} {erased.cancelled:,} of them.")
    if erased.accounts or erased.tokens:
        say(f"{erase} the tenant's {erased.accounts:,} account(s) and {erased.tokens:,} token(s).")


def _warn(what: str, ids: list[str]) -> None:
    if ids:
        say((f"{what}: ", "yellow"), ", ".join(ids))
