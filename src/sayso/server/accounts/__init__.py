"""The pages for signing in, one's own account, people and tokens."""

from sayso.server.accounts import admin, own, sessions

routes = [*sessions.routes, *own.routes, *admin.routes]
