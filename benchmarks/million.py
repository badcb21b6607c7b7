"""The time and peak memory of the auditors' commands, each a whole process, on a long log."""

import argparse
import os
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from random import Random
from time import perf_counter

PROGRAM = Path(sys.executable).with_name("numaledger")
LIMIT_MIB = 150
COMMANDS = (
    "export --db node.db -o log.jsonl",
    "verify log.jsonl",
    "export --db node.db -o log.csv",
    "export --db node.db -o log.parquet",
    "audit separation shop batch --db node.db",
    "audit usage --db node.db",
    "backup --db node.db -o backup.db",
)


def write_log(path: Path, events: int) -> None:
    """A node of 256 CPUs fills with 250 pods, which come and go, and then empties; and again."""
    from benchmarks.storage.work import BATCH, RESERVED, TOPOLOGY, churn
    from numaledger import Ledger, Release, State

    day = list(islice(churn(Random(0)), 5000))
    left = State.empty(TOPOLOGY, RESERVED).after(*day).allocations
    decisions = islice(cycle([*day, *map(Release, left)]), events - 1)
    with Ledger.create(path, TOPOLOGY, RESERVED) as ledger:
        while batch := list(islice(decisions, BATCH)):
            ledger.append(*batch)


def measure(command: str, folder: str) -> tuple[float, float]:
    """Seconds, and MiB. A child's peak starts at its parent's, so this process stays small."""
    started = perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen([PROGRAM, *command.split()], cwd=folder, stdout=quiet) as process:
        _, status, used = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != ("separation" in command):  # The two share a pool.
        sys.exit(f"`numaledger {command}` failed")
    return perf_counter() - started, used.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    events = parser.parse_args().events
    with tempfile.TemporaryDirectory() as folder:
        writer = get_context("spawn").Process(
            target=write_log, args=(Path(folder, "node.db"), events)
        )
        writer.start()
        writer.join()
        print(f"| Command, on {events:,} events | Seconds | Peak MiB |\n| --- | ---: | ---: |")
        peaks = []
        for command in COMMANDS:
            seconds, peak = measure(command, folder)
            print(f"| `{command}` | {seconds:.1f} | {peak:.0f} |", flush=True)
            peaks.append(peak)
        import duckdb

        for table in "log.csv", "log.parquet":
            if duckdb.sql(f"SELECT count(*) FROM '{folder}/{table}'").fetchall() != [(events,)]:
                sys.exit(f"DuckDB does not count {events:,} rows in {table}")
    if max(peaks) > LIMIT_MIB:
        sys.exit(f"A command took more than {LIMIT_MIB} MiB")


if __name__ == "__main__":
    main()
