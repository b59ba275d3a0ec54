"""`sayso audit` and `sayso purge`."""

import sys
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Annotated

from sayso.cli import options
from sayso.cli.options import Json
from sayso.cli.parameters import Group, Option
from sayso.cli.screen import confirm, interactive, say
from sayso.core.durations import seconds, spoken
from sayso.core.errors import UsageError
from sayso.requests.audit import ListEvents, Purge, VerifyLog
from sayso.requests.policies import PoliciesInForce
from sayso.requests.protocol import Service
from sayso.review.export import Format, exported

app = Group("Verify or export the audit log.")


@app.command()
@options.as_operator
def verify(
    service: Service,
    anchor: Annotated[
        str | None, Option(metavar="HASH", help="An earlier seal, which must still be there.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check every hash chain and seal. Exits 1 if the log was altered."""
    found = service.ask(VerifyLog(anchor))
    if as_json:
        options.print_json(found)
    elif found.problems:
        say(("The audit log does not verify:", "red"))
        for problem in found.problems:
            say(f"  {problem}")
    else:
        purged = f", {found.purged:,} of them purged" if found.purged else ""
        counts = f"{found.events:,} event(s) of {found.actions:,} action(s){purged}."
        say(("The audit log verifies: ", "green"), counts)
        if found.seal:
            say(f"Seal: {found.seal.hash}")
            say(("Keep it outside the database, and give it as --anchor next time.", "dim"))
    raise SystemExit(bool(found.problems))


@app.command()
@options.as_operator
def export(
    service: Service,
    format: Annotated[
        Format | None, Option(help="[default: jsonl, or csv for an --output ending in .csv]")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A new file to write.")
    ] = None,
    after: Annotated[
        int, Option(min=0, max=2**62, metavar="POSITION", help="Only later events.")
    ] = 0,
    since: options.Since = None,
    until: options.Until = None,
    no_arguments: Annotated[
        bool, Option("--no-arguments", help="Leave out arguments, and what may quote them.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="The same as --format jsonl.")] = False,
) -> None:
    """Write the audit log, oldest event first."""
    wants_csv = output is not None and output.suffix.lower() == ".csv" and not as_json
    wanted = ListEvents(after, since=since, until=until, arguments=not no_arguments)
    pieces = exported(service, format or ("csv" if wants_csv else "jsonl"), wanted)
    # Read the first piece before creating the file, so that a refusal leaves no empty file.
    pieces = chain([next(pieces)], pieces)
    if output is None and sys.stdout.isatty():
        for piece in pieces:
            say(piece.removeprefix("\ufeff"), end="")
        return
    with ExitStack() as stack:
        try:
            file = stack.enter_context(output.open("xb")) if output else sys.stdout.buffer
            file.writelines(piece.encode() for piece in pieces)
            file.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise UsageError(f"Cannot write {output or 'the log'}: {error.strerror}.") from None


@options.as_named_operator
def purge(
    service: Service,
    older_than: Annotated[
        str | None,
        Option(metavar="LENGTH", help="Such as 90d. [default: the policy's `retention`]"),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count them.")] = False,
    yes: options.Yes = False,
    as_json: Json = False,
) -> None:
    """Erase the arguments, conversations and results of actions that ended long ago.

    The audit log still verifies, rates stay as they are, and no purged call can run again.
    """
    age = _retention(service) if older_than is None else seconds(older_than)
    which = f"action(s) that ended over {spoken(age)} ago"
    if interactive() and not (yes or dry_run):
        count = service.ask(Purge(age, dry_run=True))
        if count and not confirm(f"Erase the content of {count:,} {which}, for good?"):
            raise UsageError("Nothing was purged.")
    count = service.ask(Purge(age, dry_run))
    if as_json:
        options.print_json({"purged": count, "dry_run": dry_run})
    else:
        say(f"{'Would purge' if dry_run else 'Purged'} {count:,} {which}.")


def _retention(service: Service) -> float:
    for version in service.ask(PoliciesInForce()):
        if version.agent is None and version.policy.settings.retention:
            return seconds(version.policy.settings.retention)
    raise UsageError("Give --older-than, such as 90d, or set `retention` in the policy.")
