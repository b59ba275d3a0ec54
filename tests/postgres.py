"""A throwaway PostgreSQL on loopback, and a PgBouncer to put in front of it."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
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


def find_pgbouncer():
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, programs, settings="", *, standby_of=None):
        self.programs = programs
        self.settings = settings
        self.port = free_port()
        self._admin = None
        self.folder = Path(tempfile.mkdtemp(prefix="sayso-pg-"))
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        if standby_of:
            source = f"{standby_of._address}/postgres"
            self._run("pg_basebackup", "-d", source, "-R", "--checkpoint=fast", "--no-sync")
        else:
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

    def wait_for_standbys(self):
        """From now on, a commit returns only once a standby has it."""
        import psycopg

        with psycopg.connect(f"{self._address}/postgres", autocommit=True) as db:
            db.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
            db.execute("SELECT pg_reload_conf()")
            while not db.execute(
                "SELECT FROM pg_stat_replication WHERE sync_state = 'sync'"
            ).rowcount:
                time.sleep(0.02)

    def promote(self):
        self._run("pg_ctl", "-w", "promote")

    def remove(self):
        if self.folder.exists():  # a failover may have removed it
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


def restricted(url):
    """The URL for a new role that has only grants on the tables that exist."""
    import psycopg

    role = f"r{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as db:
        ((schema,),) = db.execute("SELECT current_schema()")
        db.execute(
            f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA {schema} TO {role};"
            f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role}"
        )
    return url.replace("//sayso@", f"//{role}@")


class PgBouncer:
    """In transaction mode. It hands out its sessions in rotation, so none is met twice in a row."""

    def __init__(self, postgres, port=None):
        """`port` is where it finds the database, if that is behind a relay."""
        self.postgres, self.port = postgres, free_port()
        self.programs = postgres.programs
        self._folder = Path(tempfile.mkdtemp(prefix="sayso-pgbouncer-"))
        self._folder.chmod(0o755)
        (self._folder / "users").write_text('"sayso" ""\n')
        (self._folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={port or postgres.port} auth_user=sayso\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            "server_round_robin = 1\ndefault_pool_size = 8\nmax_client_conn = 500\n"
            "server_idle_timeout = 5\nserver_login_retry = 0.2\n"
        )
        self._process = subprocess.Popen(
            [find_pgbouncer(), "--quiet", "ini"], user=postgres.user, cwd=self._folder
        )
        while not self._listens():
            assert self._process.poll() is None, "PgBouncer did not start"
            time.sleep(0.01)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def through(self, url):
        return url.replace(f":{self.postgres.port}/", f":{self.port}/")

    def new_database(self):
        return self.through(self.postgres.new_database())

    new_url = new_database  # PgBouncer refuses a search path in the URL.

    def remove(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)
