"""Contests in starting up: `numaledger status` as a whole process, beside importing SQLAlchemy."""

import os
import secrets
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from benchmarks.storage.race import OURS, Contest, Contests, Steps, Stopwatch, check
from benchmarks.storage.rest import our_app, serving
from benchmarks.storage.work import PODS, Work

PROGRAM = Path(sys.executable).with_name("numaledger")
PEER = "`import sqlalchemy`"


def contests(work: Work) -> Contests:
    token = secrets.token_hex(16)
    variables = environment(work.path("bytecode"), token)
    with work.ledger() as ledger, serving(partial(our_app, ledger.path, token)) as address:
        run = partial(runs, variables, work.turns)
        for option, node in ("--db", str(ledger.path)), ("--server", f"http://{address}"):
            contestants = {
                OURS: partial(run, [PROGRAM, "status", option, node], PODS),
                PEER: partial(run, [sys.executable, "-c", "import sqlalchemy"], 0),
            }
            yield Contest(f"`numaledger status {option}`, whole process", 1, contestants)


def environment(bytecode: Path, token: str) -> dict[str, str]:
    """Bytecode is kept, as it is for any installed package. The first run writes it."""
    unwanted = ("NUMALEDGER_", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    return {**kept, "PYTHONPYCACHEPREFIX": str(bytecode), "NUMALEDGER_TOKEN": token}


def runs(
    variables: Mapping[str, str],
    times: int,
    command: Sequence[str | Path],
    pods: int,
    watch: Stopwatch,
) -> Steps:
    for _ in range(times):
        with watch:
            printed = subprocess.check_output(command, env=variables, text=True).splitlines()
        listed = sum("/" in line and ("dedicated" in line or "shared" in line) for line in printed)
        check("the number of pods listed", listed, pods)
        yield
