"""Collecting into, and asking of, a PostgreSQL that holds thousands of logs."""

import argparse
import os
import re
import resource
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import timedelta
from itertools import islice
from pathlib import Path
from random import Random
from statistics import median
from time import perf_counter, process_time, sleep
from typing import Any

from benchmarks.storage.work import BATCH, RESERVED, TOPOLOGY, churn
from numaledger import Allocate, Ledger, Release, Request
from numaledger.api.credentials import self_signed
from numaledger.audit import export
from numaledger.fleet import history, logs
from numaledger.fleet.collector import Collector
from numaledger.fleet.database import Database
from numaledger.fleet.doubts import doubts
from numaledger.fleet.sources import Source
from numaledger.store.selectors import Pod
from tests.fleet.postgres import MISSING, Postgres, programs
from tests.programs import TOKEN, run, serving

SETTINGS = ("shared_buffers=1GB", "max_wal_size=8GB")
# Copies of part 1, a minute between events, in the order in which collectors would store them.
# Each has pods of its own, in 200 namespaces. Their chains do not hold, but none is checked.
FILL = """
INSERT INTO numaledger.parts (log_id, node, key, source, first, last, began, signed, open, head,
                              signed_name, announced, failed)
SELECT gen_random_uuid(), 'node-' || n, key, 'node-' || n, first, last, began, signed, open, head,
       signed_name, announced, failed
FROM numaledger.parts, generate_series(2, {logs}) n;
INSERT INTO numaledger.sources (name, due, caught_up, part)
SELECT source, now(), now(), id FROM numaledger.parts WHERE id > 1;
INSERT INTO numaledger.events (part, seq, time, kind, actor, namespace, name, uid, cpus, numa_nodes,
                               body)
SELECT n, seq, now() - ({each} - seq + 1 - n / {logs}.0) * interval '1 minute', kind, actor,
       'team-' || abs(hashtext(new) % 200), split_part(name, '-', 1) || '-' || right(new, 16),
       new, cpus, numa_nodes, body
FROM (SELECT * FROM numaledger.events ORDER BY seq OFFSET 0) template,
LATERAL (SELECT n, md5(uid || n)::uuid::text AS new FROM generate_series(2, {logs}) n OFFSET 0) copy
"""
INDEXES = """
SELECT indexname, indexdef FROM pg_indexes WHERE tablename = 'events' AND indexname !~ 'pkey'
"""
SAMPLE = """
SELECT uid, namespace, name, node, time FROM numaledger.events JOIN numaledger.parts ON id = part
WHERE (part, seq) IN ({}) AND uid IS NOT NULL
"""
QUESTIONS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "--pod UID": lambda at: {"pod": at.uid},
    "--pod NAMESPACE/NAME": lambda at: {"pod": f"{at.namespace}/{at.name}"},
    "--pod NAME": lambda at: {"pod": at.name},
    "--last 100": lambda at: LAST,
    "--namespace N --last 100": lambda at: {"namespace": at.namespace, **LAST},
    "--node N": lambda at: {"node": at.node},
    "--node N --cpu 17": lambda at: {"node": at.node, "cpu": 17},
    "--node N --last 100": lambda at: {"node": at.node, **LAST},
    "--cpu 17 --last 100": lambda at: {"cpu": 17, **LAST},
    "--numa 1, for ten minutes": lambda at: {"numa": 1, "since": at.time, "until": at.time + WHILE},
    "--kind move --last 100, of which there is none": lambda at: {"kind": ("move",), **LAST},
    "--actor A --last 100, of which there is none": lambda at: {"actor": "nobody", **LAST},
}
LAST, WHILE = {"order": "desc", "limit": 100}, timedelta(minutes=10)


class Alias(Source):
    """One of many sources that are the same node."""

    @property
    def name(self) -> str:
        return str(self.url)


def write_log(path: Path, events: int) -> Path:
    """250 pods come and go on 256 CPUs. No two logs have a pod in common."""
    decisions = islice(churn(Random(path.name)), events - 1)
    with Ledger.create(path, TOPOLOGY, RESERVED, node=path.stem, actor="agent") as ledger:
        while batch := list(islice(decisions, BATCH)):
            ledger.append(*batch)
    return path


def served(stack: ExitStack, path: Path) -> Source:
    certificate, key = self_signed(path, ["127.0.0.1"])
    server = stack.enter_context(serving("--db", path, "--tls-cert", certificate, "--tls-key", key))
    with server.client() as client:
        client.get("/v1/head")  # As a server that has been running would, it knows its state.
    return Source(server.url, path.stem, certificate)


def collect(url: str, folder: Path, sources: list[Source]) -> tuple[float, float]:
    """The seconds, and the CPU seconds, of the whole command."""
    for source in sources:
        (folder / f"{source.node}.crt").write_text(Path(str(source.trust)).read_text())
    servers = [f"--server={source.node}={source.url}" for source in sources]
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), perf_counter()
    result = run("fleet", "collect", "--once", "--credentials", folder, *servers, **variables(url))
    seconds, after = perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode:
        raise SystemExit(result.stderr)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def timed(url: str, command: str) -> float:
    started = perf_counter()
    if (
        not (result := run("fleet", *command.split(), **variables(url))).stdout
        and result.returncode
    ):
        raise SystemExit(result.stderr)
    return perf_counter() - started


def variables(url: str) -> dict[str, Any]:
    return {"NUMALEDGER_DATABASE": url, "NUMALEDGER_TOKEN": TOKEN}


def fill(postgres: Postgres, url: str, count: int, each: int) -> None:
    indexes = postgres.sql(INDEXES, url)
    postgres.sql("".join(f"DROP INDEX numaledger.{name};" for name, _ in indexes), url)
    postgres.sql(
        "SET max_parallel_workers_per_gather = 0;" + FILL.format(logs=count, each=each), url
    )
    for statement in *(made for _, made in indexes), "VACUUM ANALYZE", "CHECKPOINT":
        postgres.sql(statement, url)


def questions(url: str, count: int, each: int) -> Iterator[str]:
    """All that `fleet history` asks of the database, each time about another pod or node."""
    random = Random(0)
    with closing(Database(url)) as database:
        for name, ask in QUESTIONS.items():
            places = [(random.randint(1, count), random.randint(2, each)) for _ in range(100)]
            with database.current() as connection:
                samples = connection.exec_driver_sql(SAMPLE.format(str(places)[1:-1])).all()
            times, found = [], []
            while samples and sum(times) < 3:
                filters, started = dict(ask(samples.pop())), perf_counter()
                scope = logs.Scope(filters.pop("node", None))
                with database.current() as connection:
                    if "pod" in filters:
                        filters = history.by_pod(connection, filters["pod"])
                    found.append(len([*history.history(connection, scope, **filters)]))
                    doubts(connection, scope, filters.get("since"), filters.get("until"))
                times.append(perf_counter() - started)
            if not any(found) and "none" not in name:
                raise SystemExit(f"{name} found nothing")
            spread = f"{median(times) * 1000:,.1f} | {max(times) * 1000:,.1f}"
            yield f"| `{name}` | {median(found):g} | {spread} |"


def visits(url: str, source: Source, path: Path, count: int) -> Iterator[str]:
    """The collector's CPU time for the usual visits, each over a new TLS connection."""
    os.environ["NUMALEDGER_TOKEN"] = TOKEN
    many = [Alias(f"{source.url}#{n}", source.node, source.trust) for n in range(count)]
    with closing(Database(url, writer=True)) as database, Ledger.open(path) as ledger:
        idle, busy = Collector(database, lambda: many, 60), Collector(database, lambda: [source])
        started = process_time()
        idle.once()
        each = (process_time() - started) / count
        yield f"A visit that finds nothing: {each * 1000:.1f} ms of CPU"
        spent = []
        for n in range(count // 20):
            pod = Pod(f"late-{n}", "shop", "late")
            ledger.append(Allocate(Request(pod, 0, qos="shared")), Release(pod.uid))
            started = process_time()
            busy.once()
            spent.append(process_time() - started)
        if {*idle.outcomes, *busy.outcomes} != {"current"}:
            raise SystemExit("a visit failed")
        size = len(b"".join(export(ledger, ledger.seq)))
        yield f"A visit that finds two events: {median(spent) * 1000:.1f} ms, and {size:,} bytes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=5000)
    parser.add_argument("--events", type=int, default=5_000_000, help="stored in those logs")
    parser.add_argument("--nodes", type=int, default=4, help="real servers to collect from")
    parser.add_argument("--collect", type=int, default=200_000, help="events on those servers")
    parser.add_argument("--visits", type=int, default=1000)
    parser.add_argument("--dir", help="where the files go")
    sizes = parser.parse_args()
    if not programs():
        raise SystemExit(MISSING)
    each, share = sizes.events // sizes.logs, sizes.collect // sizes.nodes
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=sizes.dir)))
        postgres = stack.enter_context(Postgres(*SETTINGS, folder=sizes.dir))
        url = postgres.new_database()
        model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
        [(version,)] = postgres.sql("SHOW server_version")
        print(f"{len(os.sched_getaffinity(0))} CPUs, {''.join(model)}; PostgreSQL {version}")
        print(f"Its settings are the defaults, but for {', '.join(SETTINGS)}\n")
        collect(url, folder, [served(stack, write_log(folder / "node-1.db", each))])
        fill(postgres, url, sizes.logs, each)
        size = "pg_total_relation_size('numaledger.events') / count(*), avg(length(body))"
        [(events, stored, body)] = postgres.sql(
            f"SELECT count(*), {size} FROM numaledger.events", url
        )
        print(f"{events:,} events in {sizes.logs:,} logs: {stored} bytes each, {body:.0f} of JSON")
        print("\n| `fleet history` | Events | Median ms | Worst ms |\n| --- | ---: | ---: | ---: |")
        for row in questions(url, sizes.logs, each):
            print(row, flush=True)
        print(f"\nThe whole command, with Python's start: {timed(url, 'history --pod x'):.2f} s")

        paths = [write_log(folder / f"real-{n}.db", share) for n in range(sizes.nodes)]
        sources = [served(stack, path) for path in paths]
        before = postgres.cpu_seconds()
        seconds, cpu = collect(url, folder, sources)
        sleep(0.5)  # For its connections to end.
        theirs = postgres.cpu_seconds() - before
        [(now,)] = postgres.sql("SELECT count(*) FROM numaledger.events", url)
        if (added := now - events) != share * sizes.nodes:
            raise SystemExit(f"{added:,} events were collected")
        print(f"One collector adds {added:,} events from {sizes.nodes} servers over TLS")
        ours, theirs = cpu / added * 1e6, theirs / added * 1e6
        cost = f"{ours:.0f} µs of its CPU, and {theirs:.0f} of PostgreSQL's"
        print(f"That is {added / seconds:,.0f} a second. Each takes {cost}")
        for command in f"export -o {folder}/out.jsonl", "audit separation shop batch":
            seconds = timed(url, f"{command} --node real-0")
            print(f"`fleet {command.split()[0]}` of {share:,} events: {seconds:.1f} s")
        print(*visits(url, sources[0], paths[0], sizes.visits), sep="\n")


if __name__ == "__main__":
    main()
