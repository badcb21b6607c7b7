"""Real ledgers behind the real application on a port, and the fleet's commands in this process."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from threading import Thread

import httpx
from click.testing import CliRunner
from psycopg.errors import UndefinedTable
from werkzeug.serving import WSGIRequestHandler, make_server

from numaledger import CpuSet, Ledger, Release
from numaledger.api.access import Identity
from numaledger.api.app import create_app
from numaledger.cli.main import main
from numaledger.policies import place
from tests.builders import D16, request
from tests.programs import PROGRAM, TOKEN, environment

_numbers = count()


class Quiet(WSGIRequestHandler):
    def log(self, *arguments):
        pass


class Node:
    """The token has only the auditor's role. `app` can be replaced, to make the node lie."""

    def __init__(self, folder, name, tls=None, **settings):
        self.folder, self.name, self.ledger, self.calls = folder, name, None, []
        self.use(Ledger.create(self.new_path(), D16, CpuSet.parse("0,8"), node=name, **settings))
        self._server = make_server("127.0.0.1", 0, self._answer, True, 1, Quiet, ssl_context=tls)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.port}"
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.vanish()

    def vanish(self):
        self._server.shutdown()
        self._server.server_close()
        self.ledger.close()

    def _answer(self, environ, start_response):
        self.calls.append(environ["PATH_INFO"])
        return self.app(environ, start_response)

    def new_path(self):
        return Path(tempfile.mkdtemp(dir=self.folder), "node.db")

    def use(self, ledger):
        if self.ledger:
            self.ledger.close()
        self.ledger = ledger = ledger if isinstance(ledger, Ledger) else Ledger.open(ledger)
        self.app = create_app(ledger, {TOKEN: Identity("fleet", "auditor")}.get)

    def churn(self, pods, **fields):
        for _ in range(pods):
            self.ledger.decide(place, pod := request(f"pod-{next(_numbers)}", **fields))
            self.ledger.append(Release(pod.pod.uid))
        return self

    def copy(self):
        """What root could put back later: the file as it is now, and its key."""
        (path := self.new_path()).touch(0o600)
        self.ledger._database.copy_to(path)
        self.copy_key(path)
        return path

    def copy_key(self, path):
        command("head", "--db", self.ledger.path)
        shutil.copy(f"{self.ledger.path}.key", f"{path}.key")

    def alter(self, seq):
        """Change a stored event, and leave its hash."""
        path = self.copy()
        with closing(sqlite3.connect(path)) as file, file:
            edit = "UPDATE events SET body = CAST(replace(body, 'shop', 'bank') AS BLOB)"
            file.execute(f"{edit} WHERE seq = ?", [seq])
        self.use(path)

    def lines(self):
        return [*self.ledger.lines()]


def command(*arguments, status=0, **variables):
    unset = {name: None for name in os.environ if name.startswith("NUMALEDGER_")}
    handler = signal.getsignal(signal.SIGTERM)
    result = CliRunner().invoke(main, [*map(str, arguments)], None, unset | variables, False)
    signal.signal(signal.SIGTERM, handler)
    assert result.exit_code == status, result.output
    return result


class Fleet:
    def __init__(self, postgres):
        self._postgres, self.url = postgres, postgres.new_database()
        self._variables = {"NUMALEDGER_DATABASE": self.url, "NUMALEDGER_TOKEN": TOKEN}

    def __call__(self, *arguments, status=0, **variables):
        return command("fleet", *arguments, status=status, **self._variables | variables)

    def collect(self, *servers, status=0):
        urls = (getattr(server, "url", server) for server in servers)
        return self("collect", "--once", "--server", *urls, status=status)

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def sql(self, statement):
        return self._postgres.sql(statement, self.url)

    def lines(self, node=None):
        where = f"WHERE node = '{node}'" if node else ""
        stored = f"numaledger.events JOIN numaledger.parts ON id = part {where}"
        return [body for (body,) in self.sql(f"SELECT body FROM {stored} ORDER BY part, seq")]

    def has(self, node):
        """Whether a node's latest event is here. A collector may not have made the schema yet."""
        log = f"numaledger.logs WHERE node = '{node.name}' AND last = {node.ledger.seq}"
        with suppress(UndefinedTable):
            return self.sql(f"SELECT 1 FROM {log}")

    def states(self):
        return [(log["node"], log["state"]) for log in self.json("logs")["logs"]]

    def faults(self):
        return [fault["code"] for fault in self.json("logs")["faults"]]

    def verified(self, folder, *scope):
        self("export", *scope, "-o", path := folder / f"{next(_numbers)}.jsonl")
        return json.loads(command("verify", path, "--json").stdout)

    @contextmanager
    def collecting(self, *arguments):
        """The real program, until the block ends."""
        line = [PROGRAM, "fleet", "collect", "--interval=0.05", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(line, env=environment(**self._variables), **pipes) as process:
            try:
                yield process
            finally:
                process.kill()


def metrics_of(collector):
    url = re.search(r"http://\S+", collector.stdout.readline())[0]

    def read():
        lines = httpx.get(url, trust_env=False, timeout=60).text.splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name.removeprefix("numaledger_fleet_"): float(value) for name, value in pairs}

    return read
