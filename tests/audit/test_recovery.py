"""A backup, an export or a damaged file becomes a log that goes on under a new id."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from numaledger import Busy, Damaged, Invalid, Ledger, Release
from numaledger.audit import signed_head, verify
from numaledger.audit.retention import prune
from numaledger.audit.separation import separation
from numaledger.audit.stretch import stretch_of
from numaledger.store.recovery import salvage
from tests.audit.records import churn, lines_of
from tests.programs import run
from tests.store.steps import give, run_sql


@pytest.fixture
def busy(ledger):
    """A pod, and then commits of 100 events that end at 102, 202 and so on to 1,202."""
    ledger.append(give("db", "1,9"), idempotency_key="first")
    churn(ledger, 1200)
    return ledger


def check_continues(path, before):
    """The log goes on from this state, and its one new event says so."""
    with Ledger.open(path) as new:
        state, old_id = new.replay(), before.config.log_id
        assert (state.seq, state.allocations) == (before.seq + 1, before.allocations)
        assert (new.state, new.state_at(before.seq)) == (state, before)
        assert state.config.log_id != old_id
        assert f"continues log {old_id} after its event {before.seq}" in state.config.reason
        assert new.configure(node="renamed").state.config.log_id == state.config.log_id
        assert verify(lines_of(new)).log_id == state.config.log_id
    assert Path(path).stat().st_mode & 0o777 == 0o600
    return state.config.log_id


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize("command", ["backup", "export"])
def test_each_restore_is_a_new_log(busy, cli, tmp_path, command, pruned):
    if pruned:
        prune(busy, 600, tmp_path / "archive")
    cli(command, "-o", saved := tmp_path / "saved")
    state = busy.state
    busy.append(Release("db"))
    for name in "one", "two":
        cli("restore", saved, "--db", tmp_path / name / "node.db")
    assert (
        len({check_continues(tmp_path / name / "node.db", state) for name in ("one", "two")}) == 2
    )
    assert "exists" in cli("restore", saved, status=1).stderr


def test_a_backup_can_be_read_but_not_written_and_keeps_idempotency_keys(busy, cli, tmp_path):
    cli("backup", "-o", tmp_path / "backup")
    with Ledger.open(tmp_path / "backup") as copy:
        assert copy.state == busy.state
        with pytest.raises(Invalid, match="it is a backup"):
            copy.append(Release("db"))
    cli("restore", tmp_path / "backup", "--db", tmp_path / "new.db")
    with Ledger.open(tmp_path / "new.db") as new:
        assert new.append(give("db", "1,9"), idempotency_key="first").state.seq == 2


def test_nothing_is_restored_or_backed_up_from_what_is_not_sound(busy, cli, tmp_path):
    (tmp_path / "cut").write_bytes(b"".join(lines_of(busy)[:-1]))
    assert (
        "cut short" in cli("restore", tmp_path / "cut", "--db", tmp_path / "new", status=1).stderr
    )
    run_sql(busy.path, "DELETE FROM events WHERE seq = 60")
    assert "numaledger salvage" in cli("backup", "-o", tmp_path / "new", status=1).stderr
    assert not (tmp_path / "new").exists()


def change_event(path):
    run_sql(path, "UPDATE events SET body = replace(body, 'shop', 'ship') WHERE seq = 250")


def drop_tail(path):
    run_sql(path, "DELETE FROM events WHERE seq >= 250")


def wipe_page(path):
    content = bytearray(path.read_bytes())
    start = content.rindex(b'"seq":250,') // 4096 * 4096
    content[start : start + 4096] = bytes(4096)
    path.write_bytes(content)


def cut_file(path):
    os.truncate(path, path.read_bytes().rindex(b'"seq":250,') // 4096 * 4096)


@pytest.mark.parametrize("damage", [change_event, drop_tail, wipe_page, cut_file])
def test_a_salvage_keeps_the_file_and_goes_on_from_the_last_sound_commit(busy, damage):
    sound, kept = busy.state_at(202), signed_head(busy)
    busy.close()
    damage(busy.path)
    content = busy.path.read_bytes()
    salvaged = json.loads(run("salvage", "--db", busy.path, "--json").stdout)
    assert 202 < salvaged["damaged"] <= 250
    assert Path(salvaged["original"]).read_bytes() == content
    assert check_continues(busy.path, sound) == salvaged["log_id"]
    with Ledger.open(busy.path) as new:
        with pytest.raises(Damaged, match="restored from before then"):
            verify(lines_of(new), kept=kept)
        found = separation(stretch_of(new), "shop", "bank", decisions_only=True)
        assert (found.verdict, [gap.cause for gap in found.gaps]) == ("unknown", ["lost"])


def test_a_salvage_keeps_what_a_crash_left_in_the_write_ahead_log(busy, tmp_path):
    prune(busy, 102, tmp_path / "archive")
    change_event(busy.path)
    subprocess.run("mkdir crashed; cp node.db node.db-wal crashed", shell=True, cwd=tmp_path)
    state, damage, original = salvage(tmp_path / "crashed/node.db")
    assert (damage.seq, state.seq) == (250, 203)
    check_continues(tmp_path / "crashed/node.db", busy.state_at(202))
    with Ledger.open(original) as kept:
        assert kept.state == busy.state


def test_a_ledger_that_is_in_use_or_sound_is_not_salvaged(busy):
    with pytest.raises(Busy, match="stop its server"):
        salvage(busy.path)
    assert "in use" in run("salvage", "--db", busy.path).stderr
    busy.append(Release("db"))
    busy.close()
    with pytest.raises(Invalid, match="sound up to its last event, 1203"):
        salvage(busy.path)
    assert not list(busy.path.parent.glob("*damaged*"))
