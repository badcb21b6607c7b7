"""What the figures were taken on: hardware, versions, and each store's real durability."""

import os
import platform
import re
import sqlite3
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.storage import sourced
from benchmarks.storage.race import OURS, check
from benchmarks.storage.work import Work

PACKAGES = ("numaledger", "eventsourcing", "msgpack", "msgspec", "flask", "marshmallow", "granian")
SYNCHRONOUS = ("OFF", "NORMAL", "FULL", "EXTRA")


def describe(work: Work) -> Iterator[str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpus = f"{len(os.sched_getaffinity(0))} CPUs, {model[1] if model else platform.machine()}"
    yield f"{cpus}; Linux {platform.release()}; files on {file_system(work.folder)}"
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    yield f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {packages}"
    # `synchronous` belongs to a connection, so each store is asked on the one that it writes on.
    with work.ledger(0) as ledger:
        yield durability(OURS, ledger._database.read_locked)
    for name, transcoder in sourced.TRANSCODERS.items():
        with sourced.application(work.path("events.db"), transcoder) as app:
            yield durability(name, app.query)


def durability(name: str, ask: Callable[[str], list[Any]]) -> str:
    journal, level = (ask(f"PRAGMA {pragma}")[0][0] for pragma in ("journal_mode", "synchronous"))
    check(f"the durability of {name}", (journal, SYNCHRONOUS[level]), ("wal", "FULL"))
    return f"{name}: `journal_mode={journal}`, `synchronous={SYNCHRONOUS[level]}`"


def file_system(folder: Path) -> str:
    mounts = map(str.split, Path("/proc/mounts").read_text().splitlines())
    kinds = {Path(point): kind for _, point, kind, *_ in mounts}
    kind = next(kinds[parent] for parent in folder.resolve().parents if parent in kinds)
    in_memory = kind in ("tmpfs", "ramfs")
    return f"{kind}, WHERE A FLUSH IS FREE: choose a disk with --dir" if in_memory else kind
