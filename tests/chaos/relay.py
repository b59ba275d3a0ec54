"""A loopback TCP relay that loses replies and cuts connections."""

import contextlib
import socket
import threading


class Relay:
    """Each connection goes to one of `ports`. A reply is lost with probability `loss`."""

    def __init__(self, ports, chance, loss):
        self.loss = loss
        self.lost = 0
        self._ports, self._chance, self._open = ports, chance, set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(
                        ("127.0.0.1", self._chance.choice(self._ports))
                    )
                except OSError:
                    client.close()
                    continue
                for ends in ((client, server, False), (server, client, True)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._open.add(ends[0])
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target, is_reply):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if is_reply and self._chance.random() < self.loss:
                    self.lost += 1
                    break
                target.sendall(data)
        _hang_up(target)
        self._open.discard(source)
        source.close()

    def cut(self):
        for end in self._open.copy():
            _hang_up(end)

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
