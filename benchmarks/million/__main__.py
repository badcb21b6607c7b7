"""The time and peak memory of lookups and of the auditors' commands, on a long log."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from benchmarks.million.apart import apart

PROGRAM = Path(sys.executable).with_name("numaledger")
LIMIT_MIB, SMALL = 150, 251
COMMANDS = (
    "export --db node.db -o log.jsonl",
    "verify log.jsonl",
    "export --db node.db -o log.csv",
    "export --db node.db -o log.parquet",
    "audit separation shop batch --db node.db",
    "audit usage --db node.db",
    "backup --db node.db -o backup.db",
)


def measure(command: str, folder: str) -> tuple[float, float]:
    """Seconds, and MiB."""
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
    parser.add_argument("--only-lookups", action="store_true")
    options = parser.parse_args()
    events = options.events
    with tempfile.TemporaryDirectory() as folder:
        logs = {Path(folder, "small.db"): SMALL, Path(folder, "node.db"): events}
        for path, count in logs.items():
            apart("logs:write_log", path, count)
        small, long = (apart("lookups:lookups", path) for path in logs)
        print(f"| Through the library | {SMALL} events | {events:,} |\n| --- | ---: | ---: |")
        print(*(f"| {row} | {small[row]:.1f} | {long[row]:.1f} |" for row in small), "", sep="\n")
        if options.only_lookups:
            return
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
