"""A real server in a thread, and ways into it."""

import httpx2
from msgspec.structs import replace

from sayso.connect import connect
from sayso.core.accounts import Use
from sayso.core.principal import SYSTEM, Principal, Role
from sayso.server.app import create_app
from sayso.server.listener import Server, listen
from sayso.server.site import Site
from sayso.server.web import SESSION_COOKIE, csrf_token
from sayso.service.accounts import credentials, people


def csrf_of(client):
    return csrf_token(client.cookies[SESSION_COOKIE])


class Running:
    """Runs no duties, so only the test moves things on. Credentials leave no audit events."""

    def __init__(self, store_url, clock=None, *, prefix="", port=0, **options):
        self.service = connect(store_url, SYSTEM, create=True, clock=clock)
        listener = listen("127.0.0.1", port)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}{prefix}"
        options.setdefault("public_url", self.url if prefix else None)
        self.app = create_app(Site(self.service, **options))
        self.server = Server(self.app, listener).start()

    def _issue(self, use, role, name, queues=None, tenant=None):
        role = Role(role)

        def issue(ctx):
            holder = Principal(name, role, tenant=tenant)
            if role not in (Role.AGENT, Role.APP):
                holder = people.find(ctx, name) or replace(
                    people.new(name, role, ctx.now), tenant=tenant
                )
                if use is not Use.TOKEN or not people.covers(holder, role):
                    holder = replace(holder, role=role)
                holder = people.save(ctx, replace(holder, queues=queues or holder.queues))
            return credentials.issue(ctx, use, holder, role=role)

        return self.service.commit(issue).secret

    def token(self, role, name, queues=None, tenant=None):
        return self._issue(Use.TOKEN, role, name, queues, tenant)

    def link(self, role, name, queues=None, tenant=None):
        """A one-time sign-in link. Its page has a button named "Sign in"."""
        return f"{self.url}/welcome/{self._issue(Use.LINK, role, name, queues, tenant)}"

    def cookie(self, role, name, queues=None, tenant=None):
        """A session, in the form that Playwright's `context.add_cookies([...])` takes."""
        session = self._issue(Use.SESSION, role, name, queues, tenant)
        return {"name": SESSION_COOKIE, "value": session, "url": self.url + "/"}

    def browser(self, role, name, queues=None, tenant=None):
        """A signed-in HTTP client that sends the CSRF token with each request."""
        session = self.cookie(role, name, queues, tenant)["value"]
        client = self.client(cookies={SESSION_COOKIE: session})
        client.headers["x-csrf-token"] = csrf_of(client)
        return client

    def client(self, **options):
        # With no TLS in use, loading the system's certificates would only cost time.
        return httpx2.Client(
            base_url=self.url, verify=False, trust_env=False, timeout=60, **options
        )

    def api(self, role, name, queues=None, tenant=None):
        return self.client(
            headers={"authorization": f"Bearer {self.token(role, name, queues, tenant)}"}
        )

    @property
    def listeners(self):
        """How many event streams and long polls are open."""
        return len(self.app.state.site.streams.bells)

    def close(self, *, wait=False):
        self.server.stop(wait=wait)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
