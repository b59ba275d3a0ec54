"""The pages for signing in, one's own account, people and tokens."""

from sayso.server.accounts import admin, own, sessions  # noqa: F401 - each registers its pages
