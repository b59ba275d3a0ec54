"""A proxy on loopback that can lose replies, fail as a gateway does, or strip a prefix."""

import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy(ThreadingHTTPServer):
    """`fault(method, path, body)` is asked once the server has acted: None, "drop" or a status."""

    def __init__(self, port=None, fault=lambda *request: None, strip="", tls=None):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.fault, self.strip = port, fault, strip
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        upstream = HTTPConnection("127.0.0.1", self.server.target)
        path = self.path.removeprefix(self.server.strip) or "/"
        upstream.request(self.command, path, body or None, dict(self.headers))
        reply = upstream.getresponse()
        fault = self.server.fault(self.command, path, body)
        if isinstance(fault, int):
            self.send_error(fault)
        elif fault is None:
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            while chunk := reply.read1():
                self.wfile.write(chunk)
        upstream.close()

    do_GET = do_POST = relay

    def log_message(self, *arguments):
        pass
