"""Real `sayso serve` processes."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import eventually


class Served:
    def __init__(self, folder, log, arguments):
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "sayso", "serve", *map(str, arguments)],
                cwd=folder,
                stdout=output,
                stderr=output,
            )

    @property
    def output(self):
        return self._log.read_text()

    def said(self, pattern):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.output)
            assert match or not ended, self.output
            return match

        return eventually(found, 90)[1]

    @property
    def url(self):
        return self.said(r"serving (\S+) from")

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Processes:
    def __init__(self, folder):
        self._folder = Path(folder)
        self._started = []

    def serve(self, *arguments, port=0):
        log = self._folder / f"serve-{len(self._started)}.log"
        self._started.append(Served(self._folder, log, ["--port", port, *arguments]))
        return self._started[-1]

    def end_all(self):
        for served in self._started:
            served.kill()


@pytest.fixture
def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    started.end_all()
