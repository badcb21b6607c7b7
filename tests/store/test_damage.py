"""A damaged cache is rebuilt. A damaged event is named, and all before it stays readable."""

from hashlib import sha256

import pytest

from numaledger import Damaged, Ledger, NewerVersion, Release
from numaledger.store import index, replay
from tests.builders import S8
from tests.store.steps import churn, give, minute, run_sql

PAGE = 4096


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A closed ledger whose event n is from minute n, with a snapshot at 40 and at 80, of 100."""
    monkeypatch.setattr(replay, "SNAPSHOT_EVERY", 40)
    monkeypatch.setattr(index, "BLOCK", 16)
    clock = map(minute, range(1, 101)).__next__
    with Ledger.create(tmp_path / "node.db", S8, clock=clock) as ledger:
        ledger.append(give("a", "2,6"))
        churn(ledger, 100)
    return ledger.path


def named(read):
    with pytest.raises(Damaged) as raised:
        read()
    assert f"event {raised.value.seq} is damaged" in str(raised.value)
    return raised.value.seq


def assert_readable_before(ledger, seq):
    seen = []
    assert named(lambda: seen.extend(event.seq for event in ledger.events())) == seq
    assert named(ledger.replay) == named(lambda: ledger.state_at(seq)) == seq
    assert seen == list(range(1, seq))
    assert ledger.state_at(seq - 1).cpus_of("a") == {2, 6}
    assert ledger.state_at(minute(seq - 2)).seq == seq - 2
    assert next(ledger.events(order="desc", after=seq)).seq == seq - 1


@pytest.mark.parametrize("table", ["snapshots", "summaries"])
@pytest.mark.parametrize(
    "damage", ["body = x'7b7d'", "body = 7", "checksum = 0", "checksum = CAST(x'ff' AS TEXT)"]
)
def test_a_damaged_cache_is_rebuilt_from_the_log(path, table, damage):
    sound = run_sql(path, f"SELECT * FROM {table}")
    run_sql(path, f"UPDATE {table} SET {damage}")
    with Ledger.open(path) as ledger:
        assert ledger.state == ledger.replay()
        assert len(list(ledger.events(cpu=1))) == 98
    assert run_sql(path, f"SELECT * FROM {table}") == sound != []


def test_lost_snapshots_are_made_again(path):
    run_sql(path, "DELETE FROM snapshots")
    with Ledger.open(path) as ledger:
        assert ledger.state == ledger.replay()
    assert run_sql(path, "SELECT seq FROM snapshots") == [(41,)]


def test_a_snapshot_of_another_log_is_not_believed(path, small):
    churn(small, 40)
    (row,) = run_sql(small.path, "SELECT * FROM snapshots")
    run_sql(path, "REPLACE INTO snapshots VALUES (?, ?, ?)", *row)
    with Ledger.open(path) as ledger:
        assert "a" in ledger.state_at(45).allocations


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE events SET body = replace(CAST(body AS TEXT), '\"1\"', '\"3\"')",
        "UPDATE events SET body = substr(body, 1, 30)",
        "UPDATE events SET body = x''",
        "UPDATE events SET body = CAST(x'fffe' AS TEXT)",
        "UPDATE events SET body = (SELECT body FROM events WHERE seq = 58)",
        "DELETE FROM events",
    ],
)
def test_a_damaged_event_is_named_and_kept_and_pods_keep_their_cpus(path, damage):
    run_sql(path, f"{damage} WHERE seq = 60")
    evidence = run_sql(path, "SELECT seq, hex(body) FROM events")
    with Ledger.open(path) as ledger:
        assert_readable_before(ledger, 60)
        assert ledger.state.cpus_of("a") == {2, 6}
        assert ledger.state_at(minute(90)).seq == 90
    assert run_sql(path, "SELECT seq, hex(body) FROM events") == evidence


def test_nothing_is_written_while_the_present_is_unknown(path):
    run_sql(path, "UPDATE events SET body = x'00' WHERE seq IN (90, 100)")
    with Ledger.open(path) as ledger:
        assert named(lambda: ledger.state) == named(lambda: ledger.append(Release("a"))) == 90
        assert_readable_before(ledger, 90)


def wipe_page(path, holding):
    content = bytearray(path.read_bytes())
    start = content.rindex(holding) // PAGE * PAGE
    lost, content[start : start + PAGE] = content[start : start + PAGE], bytes(PAGE)
    path.write_bytes(content)
    return lost


@pytest.mark.parametrize("seq", [60, 100])
def test_a_damaged_page_is_named_by_its_first_event(path, seq):
    rows = run_sql(path, "SELECT seq, body FROM events")
    lost = wipe_page(path, dict(rows)[seq])
    with Ledger.open(path) as ledger:
        assert_readable_before(ledger, min(number for number, body in rows if body in lost))


def test_a_damaged_page_of_snapshots_costs_only_time(path):
    wipe_page(path, b'"changed_seq":80')
    with Ledger.open(path) as ledger:
        churn(ledger, 130)
        assert ledger.state == ledger.replay()


def test_a_wild_seq_is_reported_at_once(path):
    run_sql(path, "UPDATE events SET seq = ? WHERE seq = 100", 2**60)
    with Ledger.open(path) as ledger:
        assert named(lambda: ledger.state) == 100
        assert named(lambda: ledger.state_at(minute(50)))


def test_a_tail_cut_off_shows_in_a_summary_or_to_a_handle_that_saw_it(path):
    with Ledger.open(path) as witness:
        assert witness.state.seq == 100
        run_sql(path, "DELETE FROM events WHERE seq > 90")
        assert named(lambda: witness.state) == 91
    with Ledger.open(path) as ledger:
        assert named(lambda: ledger.state) == named(ledger.replay) == 91


def test_half_a_commit_is_never_taken_for_the_present(small):
    small.append(give("a", "1"), give("b", "2"))
    run_sql(small.path, "DELETE FROM events WHERE seq = 3")
    with Ledger.open(small.path) as ledger:
        assert named(lambda: ledger.state) == named(ledger.replay) == 3


def test_a_truncated_file_is_called_damaged_and_kept(path):
    path.write_bytes(half := path.read_bytes()[: 3 * PAGE])
    with pytest.raises(Damaged):
        Ledger.open(path)
    assert path.read_bytes() == half


def test_a_sound_event_of_an_unknown_kind_is_newer_and_not_damaged(small):
    hashed = b'{"kind":"hibernate","seq":2,"hash":"'
    digits = sha256(small.state.head.encode() + hashed).hexdigest()
    run_sql(small.path, "INSERT INTO events VALUES (2, ?)", hashed + digits.encode() + b'"}')
    with pytest.raises(NewerVersion, match="hibernate"):
        small.replay()


def test_a_log_whose_root_page_is_bad_is_damaged_and_not_short(path):
    ((root,),) = run_sql(path, "SELECT rootpage FROM sqlite_master WHERE name = 'events'")
    with path.open("r+b") as file:
        file.seek((root - 1) * PAGE)
        file.write(bytes(PAGE))
    with Ledger.open(path) as ledger:
        assert named(lambda: ledger.state_at(50))


def test_a_log_whose_last_seq_is_no_seq_is_damaged_and_not_empty(small):
    run_sql(small.path, "UPDATE events SET seq = 0")
    assert named(lambda: list(small.lines())) == 1
