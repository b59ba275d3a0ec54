"""The stores, servers and processes of one section. All are removed when it ends."""

import asyncio
import logging
import multiprocessing
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.timing import new_key
from tests.postgres import Postgres, find_programs

SQLITE, POSTGRES = STORES = ("SQLite", "PostgreSQL")
SAYSO = (str(Path(sys.executable).with_name("sayso")),)
log = logging.getLogger("sayso")


class Server(NamedTuple):
    url: str
    agent_token: str
    admin_token: str
    browser: object
    """An HTTP client that is signed in as the admin."""
    process: psutil.Process


def _quietly(function, *arguments):
    log.setLevel(logging.ERROR)
    function(*arguments)


class Lab(ExitStack):
    def __init__(self, quick):
        super().__init__()
        self.quick = quick
        # With no channel set up, each waiting call would print a line.
        self.callback(log.setLevel, log.level)
        log.setLevel(logging.ERROR)
        self.rounds = self.size(15, quick=1)
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="sayso-bench-")))

    def size(self, full, *, quick):
        return quick if self.quick else full

    @cached_property
    def postgres(self):
        """With its default settings, so every commit is synced."""
        programs = find_programs()
        if programs is None:
            raise SystemExit("PostgreSQL is not installed. Run scripts/install-test-programs.")
        server = Postgres(programs)
        self.callback(server.remove)
        return server

    @property
    def postgres_process(self):
        pid = (self.postgres.folder / "data" / "postmaster.pid").read_text().split()[0]
        return psutil.Process(int(pid))

    @cached_property
    def loop(self):
        return self.enter_context(asyncio.Runner()).get_loop()

    def new_url(self, store=SQLITE):
        return self.postgres.new_url() if store == POSTGRES else f"{self.folder}/{new_key()}.db"

    def serve(self, store_url):
        """`sayso serve` in a process of its own."""
        from tests.server.running import Running

        with Running(store_url) as issuer:
            tokens = issuer.token("agent", "support"), issuer.token("admin", "support-lead")
            browser = self.enter_context(issuer.browser("admin", "support-lead"))
        command = [*SAYSO, "serve", "--port", "0", "--url", store_url]
        # One token stands for a whole fleet here.
        command += ["--token-requests", "100000000", "--token-mib", "1000000"]
        process = self.enter_context(psutil.Popen(command, stdout=subprocess.PIPE, text=True))
        self.callback(process.terminate)
        browser.base_url = url = process.stdout.readline().split()[3]
        return Server(url, *tokens, browser, process)

    def spawn(self, function, *arguments):
        """Runs `function(pipe, *arguments)` in a fresh process. Returns the pipe's other end."""
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_quietly, args=(function, theirs, *arguments))
        process.start()
        theirs.close()
        self.callback(ours.close)
        self.callback(process.join)
        self.callback(process.kill)
        return ours, psutil.Process(process.pid)
