"""The pages for signing in, one's own account, people and tokens."""

from sayso.server.accounts import admin, entering, own

routes = [*entering.routes, *own.routes, *admin.routes]
