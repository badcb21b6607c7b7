"""CSV and Parquet hold the same events, safely, and no format grows with the log."""

import csv
import os
import pty
import subprocess
import tracemalloc
from collections import Counter, deque
from contextlib import suppress

import duckdb
import pytest

from numaledger import Ledger, Release
from numaledger.audit import export, tables, verify
from tests.api.calls import client_of
from tests.audit.records import at, churn, minute, random_history
from tests.programs import PROGRAM, environment
from tests.store.steps import give, run_sql


def query(statement):
    with duckdb.connect() as connection:
        return connection.sql(statement).fetchall()


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_duckdb_gets_the_same_counts(ledger, cli, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(tables, "ROWS_PER_CHUNK", 16)
    random_history(ledger, 1, 150)
    ledger.append(give("é", "1", fact=True), Release("é", reason='a "b",\r\nc'), actor="ana")
    cli("export", "-o", out := tmp_path / f"out.{ending}")
    with client_of(ledger) as api:
        (served := tmp_path / f"served.{ending}").write_bytes(
            api.get(f"/v1/export?format={ending}").content
        )
    for file in out, served:
        kinds = query(f"SELECT kind, count(*) FROM '{file}' WHERE NOT partial GROUP BY kind")
        assert dict(kinds) == Counter(event.kind for event in ledger.events())
        columns = "seq, epoch(time), actor, reason, name, cpu_count"
        assert query(
            f"SELECT {columns} FROM '{file}' WHERE kind = 'release' AND actor = 'ana'"
        ) == [(ledger.seq, ledger.state.time.timestamp(), "ana", 'a "b",\r\nc', "é", 1)]
    cli("export", "--pod", "é", "-o", out)
    assert query(f"SELECT partial FROM '{out}'") == [(True,), (True,)]


RISKY = [
    "=1+1", "+a", "-a", "@a", " =a", "\ta", "'a", "2-5", "007", "1e5", "mar-1", "1 Jan", "SEPT2",
    "3pm", "3:30 p", "TRUE", "5%", "#N/A", "2027-01-02T03:04:05Z",
]  # fmt: skip
PLAIN = [
    "finished", "web-1", "3f2a9c1b-0b1d", "4 CPUs on node 0", "may", "a=b", "a; b", "app1", "team1",
    "e2e", "a1", "decoder-2", "marketing-1", "pm2", "t1", "1a", "#7 was slow",
]  # fmt: skip
SPLIT = {"note;=1+1": "note;'=1+1", 'a\t"@b': "a\t'\"@b", "a;'b": "a;''b"}


def test_in_a_spreadsheet_text_stays_text(ledger, cli):
    for reason in [*RISKY, *PLAIN, *SPLIT]:
        at(ledger, 1, give("db", "2-5"), Release("db", reason=reason))
    printed = cli("export", "--format", "csv", "--kind", "release").stdout_bytes
    rows = list(csv.DictReader(printed.decode("utf-8-sig").splitlines()))
    assert [row["reason"] for row in rows] == [
        *(f"'{text}" for text in RISKY),
        *PLAIN,
        *SPLIT.values(),
    ]
    assert {(row["cpus"], row["time"]) for row in rows} == {("[2-5]", f"{minute(1):%FT%T}.000000Z")}


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_table_that_failed_is_no_file_and_no_readable_download(ledger, cli, tmp_path, ending):
    churn(ledger, 1200)
    run_sql(ledger.path, "DELETE FROM events WHERE seq = 60")
    out = tmp_path / f"out.{ending}"
    assert "event 60" in cli("export", "-o", out, status=1).stderr
    assert [*tmp_path.glob("out*"), *tmp_path.glob(".*")] == []
    out.write_bytes(cli("export", "--format", ending, status=1).stdout_bytes)
    with pytest.raises((duckdb.Error, csv.Error)):
        list(csv.reader(out.read_text().splitlines(), strict=True)) if ending == "csv" else query(
            f"FROM '{out}'"
        )


def test_a_restored_logs_rows_have_the_id_that_the_log_had_then(lines, ledger, cli, tmp_path):
    cli("restore", "-", "--db", path := tmp_path / "new.db", stdin=b"".join(lines))
    with Ledger.open(path) as new:
        ids = [ledger.state.config.log_id] * 5 + [new.append(Release("b")).state.config.log_id] * 2
    for options in (), ("--since", 3), ("--kind", "release"), ("--since", 3, "--pod", "b"):
        cli("export", "--db", path, "-o", out := tmp_path / "out.csv", *options)
        rows = query(f"SELECT seq, log_id FROM '{out}'")
        assert rows == [(seq, ids[seq - 1]) for seq, _ in rows]
        assert len({log_id for _, log_id in rows}) == 2


def test_a_terminal_shows_progress(ledger, tmp_path):
    ours, theirs = pty.openpty()
    command, shown = [PROGRAM, "export", "--db", ledger.path, "-o", tmp_path / "out"], b""
    with (
        os.fdopen(ours, "rb", buffering=0) as terminal,
        subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment()) as process,
    ):
        os.close(theirs)
        with suppress(OSError):  # That is how a terminal ends.
            while piece := terminal.read(4096):
                shown += piece
    assert (process.returncode, b"100%" in shown) == (0, True)


def test_memory_does_not_grow_with_the_log(ledger, tmp_path):
    def peak():
        tracemalloc.start()
        try:
            with (tmp_path / "out").open("wb") as file:
                file.writelines(export(ledger))
            verify(tmp_path / "out")
            deque(tables.converted(export(ledger), "csv")[1], maxlen=0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    churn(ledger, 2500)
    small = peak()
    churn(ledger, 7500)
    assert peak() < 1.3 * small
