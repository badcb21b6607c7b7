"""Prune a ledger, and die by SIGKILL at the nth flush, link or commit, for each n in turn."""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from numaledger import Ledger
from numaledger.audit.retention import prune
from numaledger.store import pruning
from numaledger.store.database import Database


def die_at(step):
    steps = itertools.count(1)

    def counted(function):
        def call(*arguments):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments)

        return call

    os.fsync, os.link, Database.write = map(counted, (os.fsync, os.link, Database.write))
    Database.close = counted(Database.close)


def main(original, until):
    pruning.EVENTS_PER_STEP = 100
    for step in itertools.count(1):
        folder = shutil.copytree(original, Path(f"{original}-{step}"))
        if not (child := os.fork()):
            die_at(step)
            with Ledger.open(folder / "node.db") as ledger:
                prune(ledger, int(until), folder / "archive")
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            return status
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
