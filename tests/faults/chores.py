"""Work on a ledger's files that has many steps, and what must hold wherever it is cut short.

Each chore has `prepare`, `run` and `check`. If the run had `finished`, `check` wants all of its
result; otherwise all or none, and then that running it again is all that it takes.
"""

from contextlib import suppress
from unittest.mock import patch

from click.testing import CliRunner

from numaledger import Damaged, Ledger, NotALedger
from numaledger.audit import verify
from numaledger.cli.main import main
from numaledger.store import index, pruning, replay
from tests.faults import writing
from tests.store.steps import run_sql


class Failed(Exception):
    """A command exited with an error, and no traceback."""


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    if result.exit_code:
        raise Failed(result.output)
    return result.stdout_bytes


def lines(path):
    with Ledger.open(path) as ledger:
        assert ledger.replay() == ledger.state
        found = list(ledger.lines())
    assert run_sql(path, "PRAGMA integrity_check") == [("ok",)]
    return found


class Chore:
    def prepare(self, folder):
        writing.create(folder, turns=30)
        self.lines = lines(folder / "node.db")

    def check(self, folder, finished):
        if not self.is_done(folder):
            assert not finished, "a promise was broken"
            self.run(folder)
            assert self.is_done(folder)


class Create(Chore):
    def prepare(self, folder):
        pass

    def run(self, folder):
        writing.create(folder / "new/folder")

    def is_done(self, folder):
        with suppress(NotALedger):
            assert len(lines(folder / "new/folder/node.db")) == 1
            return True


class Prune(Chore):
    """In two steps, each with snapshots and summaries to delete."""

    UNTIL = 40

    def run(self, folder):
        archive = folder / "archives/old.jsonl"
        with patch.object(pruning, "EVENTS_PER_STEP", 24):
            command("prune", "--db", folder / "node.db", "--until", self.UNTIL, "-o", archive)

    def prepare(self, folder):
        with patch.object(index, "BLOCK", 16), patch.object(replay, "SNAPSHOT_EVERY", 16):
            super().prepare(folder)
        (folder / "archives").mkdir()

    def is_done(self, folder):
        if (live := lines(folder / "node.db")) == self.lines:
            return False
        archive = folder / "archives/old.jsonl"
        assert archive.read_bytes().splitlines()[1:-1] + live == self.lines
        rest = command("export", "--db", folder / "node.db").splitlines()
        assert len(verify(archive, rest).signers) == 1
        return True


class Export(Chore):
    """Over an earlier export, which must stay until the new one is whole."""

    def prepare(self, folder):
        super().prepare(folder)
        command("export", "--db", folder / "node.db", "--until", 2, "-o", folder / "out.jsonl")

    def run(self, folder):
        command("export", "--db", folder / "node.db", "-o", folder / "out.jsonl")

    def is_done(self, folder):
        last = verify(folder / "out.jsonl").last
        assert last in (2, len(self.lines))
        return last > 2


class Backup(Chore):
    def run(self, folder):
        command("backup", "--db", folder / "node.db", "-o", folder / "copy.db")

    def is_done(self, folder):
        assert lines(folder / "node.db") == self.lines
        if (copy := folder / "copy.db").exists():
            assert lines(copy) == self.lines
            with suppress(Failed):
                command("release", "--db", copy, "old-29")
                raise AssertionError("the backup can be written to")
        return copy.exists()


class Restore(Chore):
    def prepare(self, folder):
        super().prepare(folder)
        command("backup", "--db", folder / "node.db", "-o", folder / "copy.db")

    def run(self, folder):
        command("restore", folder / "copy.db", "--db", folder / "new/node.db")

    def is_done(self, folder):
        if (restored := folder / "new/node.db").exists():
            assert lines(restored)[:-1] == self.lines
        return restored.exists()


class Salvage(Chore):
    def prepare(self, folder):
        super().prepare(folder)
        run_sql(folder / "node.db", "UPDATE events SET body = x'00' WHERE seq = 41")
        self.rows = run_sql(folder / "node.db", "SELECT * FROM events")

    def run(self, folder):
        command("salvage", "--db", folder / "node.db")

    def is_done(self, folder):
        try:
            assert lines(folder / "node.db")[:-1] == self.lines[:40]
        except Damaged:
            assert run_sql(folder / "node.db", "SELECT * FROM events") == self.rows
            return False
        assert run_sql(max(folder.glob("*.damaged-*Z")), "SELECT * FROM events") == self.rows
        return True


CHORES = [Create, Prune, Export, Backup, Restore, Salvage]
