"""The answers to `sayso.desk.requests`. Each module loads with its first request."""
