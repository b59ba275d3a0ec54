"""The `--wait` of `sayso mcp` and `sayso hook`."""

from sayso.core.durations import seconds


def waiting_time(text: str) -> float:
    """Read a wait. Unlike other lengths of time it may be zero, and a bare number is seconds."""
    if text in ("0", "0s"):
        return 0.0
    return seconds(f"{text}s" if text[-1:].isdigit() else text)
