"""A scripted support agent on a small real ledger, for `sayso demo`."""
