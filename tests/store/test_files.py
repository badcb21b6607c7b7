"""A ledger's file is private, is told from other files, and has its schema made atomically."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import NullPool, create_engine

from numaledger import Invalid, Ledger, NewerVersion, NotALedger, StorageFailed, migrations
from numaledger.store import tables
from tests.builders import S8
from tests.store.steps import churn, give, run_sql

MIGRATIONS = Path(migrations.__file__).parent
NEXT_REVISION = """
from alembic import op

revision, down_revision = "next", {previous!r}

def upgrade():
    op.execute("CREATE TABLE notes (text TEXT)")
    op.execute({then!r})
"""


def contents(folder):
    return {file.name: (file.read_bytes(), file.stat().st_mode) for file in folder.iterdir()}


def other_database(path):
    run_sql(path, "CREATE TABLE events (seq, body)")


def other_database_with_a_wal(path):
    run_sql(path, "PRAGMA journal_mode = WAL")
    other_database(path)


def manifest(path):
    path.write_text("kind: Pod\n" * 100)


@pytest.mark.parametrize("make", [other_database, other_database_with_a_wal, manifest])
def test_a_file_that_is_not_a_ledger_is_left_as_it_was(tmp_path, make):
    make(path := tmp_path / "file")
    before = contents(tmp_path)
    with pytest.raises(NotALedger, match="not a ledger"):
        Ledger.open(path)
    with pytest.raises(NotALedger, match="not a ledger"):
        Ledger.create(path, S8)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["missing.db", "missing/node.db", ".", "x" * 300])
def test_opening_makes_no_file(tmp_path, name):
    with pytest.raises(NotALedger, match="there is no ledger at"):
        Ledger.open(tmp_path / name)
    assert not contents(tmp_path)


def test_a_ledger_is_never_created_over_another(small):
    before = small.state
    with pytest.raises(Invalid, match="open it instead") as raised:
        Ledger.create(small.path, S8)
    assert (raised.value.code, small.replay()) == ("exists", before)


def test_a_place_that_cannot_hold_a_ledger_is_named(small):
    with pytest.raises(StorageFailed, match=r"cannot create .*small\.db/node\.db"):
        Ledger.create(small.path / "node.db", S8)


@pytest.mark.parametrize("touched", [False, True])
def test_a_ledger_and_its_side_files_are_private(tmp_path, touched):
    path = tmp_path / "odd ?#%20é" / "node.db"
    if touched:
        path.parent.mkdir(0o700)
        path.touch(0o666)
    with Ledger.create(path, S8):
        modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    assert modes == {f"node.db{end}": 0o600 for end in ("", "-wal", "-shm", ".lock", ".queue")}
    assert path.parent.stat().st_mode & 0o777 == 0o700


def test_a_link_leads_to_the_same_ledger_and_lock(small, tmp_path):
    (link := tmp_path / "link.db").symlink_to(small.path)
    with Ledger.open(link) as linked:
        linked.append(give("a", "1"))
    assert (small.state.seq, [*tmp_path.glob("link*")]) == (2, [link])


def test_closing_gives_back_every_descriptor_and_may_be_repeated(small):
    small.close()
    before = len([*Path("/dev/fd").iterdir()])
    with Ledger.open(small.path) as ledger:
        ledger.append(give("a", "1"))
        ledger.close()
    assert len([*Path("/dev/fd").iterdir()]) <= before


def test_a_ledger_from_a_newer_version_says_so_and_is_left_as_it_was(small):
    small.close()
    run_sql(small.path, "UPDATE alembic_version SET version_num = '9999'")
    before = contents(small.path.parent)
    with pytest.raises(NewerVersion, match=r"schema 9999.*Upgrade numaledger"):
        Ledger.open(small.path)
    assert contents(small.path.parent) == before


def test_the_migrations_lead_to_the_declared_tables(small):
    with create_engine(f"sqlite:///{small.path}", poolclass=NullPool).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_the_listed_revisions_are_alembics():
    found = [script.revision for script in ScriptDirectory(MIGRATIONS).walk_revisions()]
    assert tuple(reversed(found)) == migrations.REVISIONS


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Become a later version, whose new revision makes a table and then runs a statement."""

    def release(then):
        folder = shutil.copytree(MIGRATIONS, tmp_path / "100% next")
        script = NEXT_REVISION.format(previous=migrations.REVISIONS[-1], then=then)
        (folder / "versions" / "next.py").write_text(script)
        monkeypatch.setattr(migrations, "__file__", str(folder / "__init__.py"))
        monkeypatch.setattr(migrations, "REVISIONS", (*migrations.REVISIONS, "next"))

    return release


def test_opening_upgrades_an_older_ledger_and_changes_no_event(small, release):
    churn(small, 100)
    lines, state = list(small.lines()), small.state
    release("INSERT INTO notes VALUES ('upgraded')")
    with Ledger.open(small.path) as ledger:
        assert (list(ledger.lines()), ledger.replay()) == (lines, state)
    assert run_sql(small.path, "SELECT * FROM notes, alembic_version") == [("upgraded", "next")]


def test_a_migration_that_fails_leaves_nothing(small, release, tmp_path):
    before = run_sql(small.path, "SELECT * FROM sqlite_master, alembic_version")
    release("INSERT INTO events VALUES (2, NULL)")
    with pytest.raises(StorageFailed, match="NOT NULL"):
        Ledger.open(small.path)
    with pytest.raises(StorageFailed, match="NOT NULL"):
        Ledger.create(tmp_path / "new.db", S8)
    assert run_sql(small.path, "SELECT * FROM sqlite_master, alembic_version") == before
    assert run_sql(tmp_path / "new.db", "SELECT * FROM sqlite_master") == []


def test_slow_libraries_load_only_when_needed(small):
    script = """
import sys, numaledger
assert "sqlalchemy" not in sys.modules
with numaledger.Ledger.open(sys.argv[1]) as ledger:
    ledger.configure(cordoned="1")
assert "alembic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, small.path], check=True)


def test_nothing_is_acknowledged_once_the_file_is_gone_but_it_can_still_be_read(ledger):
    ledger.configure(node="before")
    ledger.path.unlink()
    with pytest.raises(StorageFailed, match="deleted, moved or replaced"):
        ledger.configure(node="after")
    assert ledger.replay().node == "before"
