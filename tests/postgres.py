"""A throwaway PostgreSQL on loopback."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path


def find_programs():
    """The folder with `initdb`, or None."""
    candidates = [
        os.environ.get("SAYSO_TEST_POSTGRES_BIN"),
        os.path.dirname(shutil.which("initdb") or ""),
        Path(__file__).parents[1] / ".venv" / "postgres" / "bin",
        *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True),
        *sorted(glob.glob("/opt/homebrew/opt/postgresql*/bin"), reverse=True),
    ]
    programs = (Path(folder, "initdb") for folder in candidates if folder)
    return next((program.resolve().parent for program in programs if program.exists()), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, programs, settings=""):
        self.programs = programs
        self.settings = settings
        self.port = free_port()
        self._admin = None
        self.folder = Path(tempfile.mkdtemp(prefix="sayso-pg-"))
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "-U", "sayso", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, capture_output=True)

    def start(self):
        options = (
            f"-p {self.port} -k {self.folder} -c listen_addresses=127.0.0.1"
            f" -c max_connections=300 {self.settings}"
        )
        self._run("pg_ctl", "-w", "-l", self.folder / "log", "-o", options, "start")

    def stop(self):
        """As a crash would: without a checkpoint."""
        if self._admin:
            self._admin.close()
            self._admin = None
        with contextlib.suppress(subprocess.CalledProcessError):  # a fault may have stopped it
            self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_url(self):
        """A URL whose tables live in a schema of their own, which is quicker than a database."""
        return f"{self._address}/postgres?options=-csearch_path%3D{self._create('SCHEMA')}"

    def new_database(self):
        return f"{self._address}/{self._create('DATABASE')}"

    @property
    def _address(self):
        return f"postgresql://sayso@127.0.0.1:{self.port}"

    def _create(self, kind):
        import psycopg

        # Connecting costs ten times as much as creating a schema, so the connection is kept.
        self._admin = self._admin or psycopg.connect(f"{self._address}/postgres", autocommit=True)
        name = f"s{uuid.uuid4().hex}"
        self._admin.execute(f"CREATE {kind} {name}")
        return name
