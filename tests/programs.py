"""The real `numaledger` command, run as its users run it."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = Path(sys.executable).with_name("numaledger")
TOKEN = "a-token-for-tests"


def environment(**variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("NUMALEDGER_")}
    return {**inherited, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", **variables}


def run(*arguments, cwd=ROOT, **variables):
    return subprocess.run(
        [PROGRAM, *map(str, arguments)],
        env=environment(**variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=60,
    )


class Server(NamedTuple):
    url: str
    process: subprocess.Popen

    def client(self, token=TOKEN, **options):
        headers = {"Authorization": f"Bearer {token}"}
        options = {"timeout": 30, "verify": False, **options}
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, **options)


@contextmanager
def serving(*arguments, command="serve", cwd=ROOT, token=TOKEN, listen="127.0.0.1:0"):
    """A server on a free port, from when it says that it is ready."""
    with subprocess.Popen(
        [PROGRAM, command, "--listen", listen, *map(str, arguments)],
        env=environment(**({"NUMALEDGER_TOKEN": token} if token else {})),
        cwd=cwd,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            urls = (re.search(r"https?://[\d.]+:\d+", line) for line in process.stdout)
            found = next(filter(None, urls), None)
            assert found, "the server ended before it was ready"
            yield Server(found[0], process)
        finally:
            process.terminate()
