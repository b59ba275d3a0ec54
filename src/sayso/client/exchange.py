"""One request and its whole reply, on an open connection.

`http.client` sends a request in two packets and reads the reply's headers as an email, which takes
longer than the server's work on most requests.
"""

from http.client import HTTPException, RemoteDisconnected
from socket import socket

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

_CHUNK = 64 * 1024
_HEAD_LIMIT = 1024 * 1024


class Response:
    """It has the names of `http.client`'s response. The parser calls the methods named `on_`."""

    def __init__(self) -> None:
        self.status, self.reason, self.will_close = 0, "", True
        self.is_whole = False
        self.chunks: list[bytes] = []
        self._headers: dict[bytes, bytes] = {}
        self._parser = HttpResponseParser(self)

    def getheader(self, name: str) -> str | None:
        value = self._headers.get(name.encode())
        return None if value is None else value.decode("latin-1")

    def on_message_begin(self) -> None:
        self.reason = ""

    def on_status(self, reason: bytes) -> None:
        self.reason += reason.decode("latin-1")

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()
        self.will_close = not self._parser.should_keep_alive()

    def on_body(self, chunk: bytes) -> None:
        self.chunks.append(chunk)

    def on_message_complete(self) -> None:
        # A proxy may send an interim reply first.
        self.is_whole = self.status >= 200

    def read(self, line: socket) -> bytes:
        head = 0
        try:
            while not self.is_whole:
                data = line.recv(_CHUNK)
                if not data and not self._ends_with_connection():
                    raise RemoteDisconnected("The connection closed before the reply was whole")
                if not self.chunks and (head := head + len(data)) > _HEAD_LIMIT:
                    raise HTTPException("The reply's headers are too large")
                self.is_whole = not data
                self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            raise HTTPException("The reply is not HTTP") from None
        finally:
            del self._parser  # It refers to this, so the body would wait for the garbage collector.
        return b"".join(self.chunks)

    def _ends_with_connection(self) -> bool:
        is_framed = b"content-length" in self._headers or b"transfer-encoding" in self._headers
        return self.status >= 200 and not is_framed


def exchange(
    line: socket, method: str, target: str, headers: dict[str, str], body: bytes
) -> tuple[Response, bytes]:
    """The target and the headers are sent as they are, so they must be printable ASCII."""
    fields = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    length = "" if method == "GET" else f"content-length: {len(body)}\r\n"
    line.sendall(f"{method} {target} HTTP/1.1\r\n{fields}{length}\r\n".encode("ascii") + body)
    response = Response()
    return response, response.read(line)
