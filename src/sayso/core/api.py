"""What a server and its clients agree on. `sayso hook` loads this, so it imports nothing."""

API = "/api/v1"
TIME_HEADER = "sayso-time"
"""On each reply: the store's time. It also tells a sayso server's replies from a proxy's."""
PATTERN = "glob:"
"""Starts a question about every path that a pattern matches. Any other question is one path."""
