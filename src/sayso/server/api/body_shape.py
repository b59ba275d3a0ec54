"""Refuse a body of too many values before it is decoded, since decoding holds up every thread."""

from sayso.core.errors import TooLarge

CONTAINER_LIMIT = 500_000
VALUE_LIMIT = 2_000_000
_STEP = 2**16


def check(body: bytes) -> None:
    if len(body) <= CONTAINER_LIMIT:
        return
    containers = values = in_text = 0
    escape = b""
    # Other threads get their turn between the steps.
    for start in range(0, len(body), _STEP):
        step = (escape + body[start : start + _STEP]).replace(b"\\\\", b"")
        escape = b"\\" if step.endswith(b"\\") else b""
        pieces = step.replace(b'\\"', b"").split(b'"')
        outside = b"".join(pieces[in_text::2])
        in_text = (in_text + len(pieces) - 1) % 2
        containers += outside.count(b"[") + outside.count(b"{")
        values += outside.count(b",")
        if containers > CONTAINER_LIMIT or values >= VALUE_LIMIT:
            raise TooLarge(
                f"The body has more than the limit of {CONTAINER_LIMIT:,} lists and objects, or "
                f"of {VALUE_LIMIT:,} values."
            )
