"""The storage benchmark runs every contest to a checked end. Its times are never judged here."""

import pytest

pytest.importorskip("eventsourcing")
pytest.importorskip("grpc")
pytest.importorskip("msgpack")

from benchmarks.storage import etcd
from benchmarks.storage.__main__ import main

SOURCED = ["eventsourcing", "eventsourcing, msgpack"]
ETCD = ["etcd put"] if etcd.PROGRAM else []
PEERS = {
    "One durable append": [*SOURCED, "bare flush", *ETCD],
    "One durable append, CPU time": [*SOURCED, "bare flush"],
    "A batch of 100": [*SOURCED, "bare flush"],
    "`decide(place, ...)`, a dedicated pod": ["two kubelet checkpoints"],
    "32 appends from 16 threads": SOURCED,
    "32 appends from 16 threads, longest wait": SOURCED,
    "8 appends from 4 processes": SOURCED,
    "8 appends from 4 processes, longest wait": SOURCED,
    "Replay of 451 events": SOURCED,
    "Export of 451 events": SOURCED,
    "REST assignment of 250 pods, unchanged": ["Flask and marshmallow"],
    "REST assignment of 250 pods, after a write": ["Flask and marshmallow"],
    "REST page of 100 events": ["Flask and marshmallow"],
    "REST assignment of 250 pods, with an agent": ["Flask and marshmallow"],
    "`numaledger status --db`, whole process": ["`import sqlalchemy`"],
    "`numaledger status --server`, whole process": ["`import sqlalchemy`"],
}


def test_a_tiny_run_prints_every_row_and_leaves_no_files(tmp_path, capsys):
    main(["--dir", str(tmp_path), "--turns", "1", "--scale", "0.01"])
    printed = capsys.readouterr().out
    rows = [line[2:].split(" | ")[:2] for line in printed.splitlines() if line.startswith("|")]
    assert rows[2:] == [[title, peer] for title, peers in PEERS.items() for peer in peers]
    assert printed.count("`journal_mode=wal`, `synchronous=FULL`") == 3
    assert not list(tmp_path.iterdir())
