"""A real `sayso` process, on a pseudo-terminal or on pipes."""

import os
import pty
import re
import select
import subprocess
import sys

from tests.helpers import PATIENCE

_STYLE = re.compile(r"\x1b\[\d+m")


def command(*words):
    return [sys.executable, "-m", "sayso", *map(str, words)]


class Terminal:
    def __init__(self, *words, **environment):
        self._screen, child = pty.openpty()
        environment = {**os.environ, "COLUMNS": "80", "TERM": "dumb", **environment}
        self.process = subprocess.Popen(
            command(*words), stdin=child, stdout=child, stderr=child, env=environment
        )
        os.close(child)
        self.raw = b""
        self._read_to = 0

    @property
    def text(self):
        return _STYLE.sub("", self.raw.decode(errors="replace")).replace("\r\n", "\n")

    def _read(self):
        assert select.select([self._screen], [], [], PATIENCE)[0], f"It stalled:\n{self.text}"
        try:
            more = os.read(self._screen, 65536)
        except OSError:
            return False
        self.raw += more
        return bool(more)

    def expect(self, wanted):
        """All that was printed from the last expected text up to this one."""
        while (found := self.text.find(wanted, self._read_to)) < 0:
            assert self._read(), f"It ended without {wanted!r}:\n{self.text}"
        start, self._read_to = self._read_to, found + len(wanted)
        return self.text[start : self._read_to]

    def type(self, line):
        os.write(self._screen, f"{line}\n".encode())

    def answer(self, prompt, line):
        seen = self.expect(prompt)
        self.type(line)
        return seen

    def choose(self, key):
        return self.answer("quit  \n> ", key)

    def finish(self):
        while self._read():
            pass
        return self.process.wait(PATIENCE)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._screen)
