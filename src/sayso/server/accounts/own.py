"""A person's own password and sessions."""

from starlette.responses import Response

from sayso.core.errors import Forbidden, SaysoError, UsageError
from sayso.requests.accounts import EndSessions, GetAbsences, ListSessions
from sayso.requests.protocol import DECIDERS
from sayso.server.accounts import absences
from sayso.server.accounts.sessions import browser_of, enter, may_have_password
from sayso.server.web import Visit, page
from sayso.service.accounts import sign_in


@page("/account", for_tenants=True)
def account(visit: Visit, error: SaysoError | None = None) -> Response:
    assert visit.identity
    assert visit.identity.account
    return visit.form_page(
        "account.html",
        error,
        account=visit.identity.account,
        asks_password=may_have_password(visit, visit.identity.account),
        sessions=visit.service.ask(ListSessions())[::-1],
        absences=visit.service.ask(GetAbsences()),
        current=visit.identity.credential.id,
    )


@page("/account/password", "POST", for_tenants=True)
def change_password(visit: Visit) -> Response:
    assert visit.identity
    assert visit.identity.account
    own, old, new = visit.identity.account, visit.form.get("old", ""), visit.form.get("new", "")
    if not may_have_password(visit, own):
        raise Forbidden("Your account uses single sign-on, so it has no password.")
    try:
        session = sign_in.change_password(visit.site.service, own, old, new, browser_of(visit))
    except (Forbidden, UsageError) as error:
        return account(visit, error)
    visit.confirm("Your password is set, and your other sessions have ended.")
    return enter(visit, session, "/account")


@page("/account/away", "POST", roles=DECIDERS, for_tenants=True)
def set_away(visit: Visit) -> Response:
    try:
        absences.send(visit, visit.me.name)
    except UsageError as error:
        return account(visit, error)
    return visit.redirect("/account")


@page("/account/sessions", "POST", for_tenants=True)
def end_sessions(visit: Visit) -> Response:
    visit.service.ask(EndSessions(id=visit.form.get("id")))
    return visit.redirect("/account")
