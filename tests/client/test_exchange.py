"""A proxy may frame a reply in any of HTTP's ways, and half a reply is none."""

import socket
from http.client import HTTPException

import pytest

from sayso.client.exchange import exchange

OK = b"HTTP/1.1 200 OK\r\nSayso-Time: 1\r\n"
SIZED = OK + b"Content-Length: 2\r\n\r\n{}"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n"


def answered(reply):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(reply)
        theirs.shutdown(socket.SHUT_WR)
        return exchange(ours, "POST", "/", {"host": "here"}, b"{}")


@pytest.mark.parametrize(
    ("reply", "closes"),
    [
        (SIZED, False),
        (CHUNKED, False),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + SIZED, False),
        (SIZED.replace(b"Content", b"Connection: close\r\nContent"), True),
        (OK + b"\r\n{}", True),
    ],
    ids=["sized", "chunked", "after an interim reply", "closing", "ended by closing"],
)
def test_a_whole_reply_is_read(reply, closes):
    response, content = answered(reply)
    assert (response.status, response.reason, content) == (200, "OK", b"{}")
    assert (response.getheader("sayso-time"), response.will_close) == ("1", closes)


@pytest.mark.parametrize("reply", [SIZED, CHUNKED], ids=["sized", "chunked"])
def test_a_reply_that_is_cut_anywhere_is_refused(reply):
    for length in range(len(reply)):
        with pytest.raises(HTTPException, match="closed before"):
            answered(reply[:length])


def test_another_protocol_is_named_as_the_cause():
    with pytest.raises(HTTPException, match="not HTTP"):
        answered(b"SSH-2.0-OpenSSH\r\n")
