"""A real PostgreSQL in a temporary folder, which listens only on a socket there."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import psycopg

MISSING = "PostgreSQL is not installed; on Debian: apt-get install postgresql"


def programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


class Postgres:
    """Its superuser, `admin`, needs no password. Every other user does."""

    def __init__(self, *settings, folder=None):
        self.folder = Path(tempfile.mkdtemp(prefix="numaledger-pg-", dir=folder))
        self._settings, self._numbers = settings, count()
        self._as = {"cwd": self.folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self.folder, "nobody")
            self._as |= {"user": "nobody", "group": 65534, "extra_groups": []}
        options = [
            "--username=admin",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ]
        subprocess.run([programs() / "initdb", *options, "data"], check=True, **self._as)
        rules = "local all admin trust\nlocal all all scram-sha-256\n"
        (self.folder / "data/pg_hba.conf").write_text(rules)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self.folder)

    def start(self):
        settings = ["listen_addresses=", f"unix_socket_directories={self.folder}", *self._settings]
        command = [programs() / "postgres", "-D", "data", *(f"--{each}" for each in settings)]
        deadline, self._process = time.monotonic() + 90, None
        while time.monotonic() < deadline:
            # It gives up while any process of a server that was killed is still there.
            if not self._process or self._process.poll() is not None:
                with (self.folder / "log").open("a") as log:
                    self._process = subprocess.Popen(command, stderr=log, **self._as)
            with suppress(psycopg.OperationalError):
                return self.sql("SELECT 1")
            time.sleep(0.05)
        raise RuntimeError((self.folder / "log").read_text()[-2000:])

    def kill(self):
        """The server and all of its processes, with no chance to write anything more."""
        pid = self._process.pid
        os.kill(pid, signal.SIGSTOP)
        for process in *Path(f"/proc/{pid}/task/{pid}/children").read_text().split(), pid:
            with suppress(ProcessLookupError):
                os.kill(int(process), signal.SIGKILL)
        self._process.wait()

    def cpu_seconds(self):
        """Those of the connections that have ended."""
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().split()
        return (int(fields[15]) + int(fields[16])) / os.sysconf("SC_CLK_TCK")

    def url(self, database="postgres", user="admin"):
        return f"postgresql://{user}@/{database}?host={self.folder}"

    def new_database(self, options=""):
        self.sql(f"CREATE DATABASE {(name := f'fleet{next(self._numbers)}')} {options}")
        return self.url(name)

    def sql(self, statement, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None
