"""A person's own password and sessions."""

from starlette.responses import Response

from sayso.core.errors import Forbidden, SaysoError, UsageError
from sayso.requests.accounts import EndSessions, ListSessions
from sayso.server.accounts.sessions import browser_of, enter, may_have_password
from sayso.server.web import Visit, page
from sayso.service.accounts import sign_in


@page("/account")
def account(visit: Visit, error: SaysoError | None = None) -> Response:
    assert visit.identity
    assert visit.identity.account
    return visit.form_page(
        "account.html",
        error,
        account=visit.identity.account,
        asks_password=may_have_password(visit, visit.identity.account),
        sessions=visit.service.ask(ListSessions())[::-1],
        current=visit.identity.credential.id,
    )


@page("/account/password", "POST")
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
    return enter(visit, session, "/account", changed="password")


@page("/account/sessions", "POST")
def end_sessions(visit: Visit) -> Response:
    visit.service.ask(EndSessions(id=visit.form.get("id")))
    return visit.redirect("/account")
