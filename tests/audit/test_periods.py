"""No record vouches for a time that it knows nothing of."""

import pytest
from msgspec.structs import replace

from numaledger import CpuSet, Invalid, Ledger, Observe, Release
from numaledger.audit import Evidence, signed_head
from numaledger.audit.retention import prune
from numaledger.audit.separation import separation
from numaledger.audit.stretch import stretch_of
from numaledger.audit.usage import usage
from numaledger.store.recovery import backup, restore_backup
from tests.audit.records import at, lines_of, minute, x, y
from tests.store.steps import give

BY_THE_AGENT = replace(give("z", "4"), managed=True)


def causes(stretch, **question):
    found = separation(stretch, "x", "y", **question)
    assert found.verdict == ("unknown" if found.gaps or found.absent else "held")
    return [gap.cause for gap in found.gaps]


def exported(ledger, *span, **options):
    return Evidence(lines_of(ledger, *span, **options)).stretch()


@pytest.mark.parametrize("cut", [minute(6), 7])
def test_a_cut_export_carries_the_doubt_of_later_observations(watched, cut):
    at(watched, 6, BY_THE_AGENT)
    at(watched, 7, Observe("y", CpuSet("0-15"), "drift", since=minute(5)))
    assert causes(exported(watched, None, cut)) == ["later"]
    assert causes(exported(watched, None, cut), until=minute(4)) == []
    assert causes(exported(watched, None, cut), decisions_only=True) == []


@pytest.mark.parametrize(
    "later", [BY_THE_AGENT, Observe("y", CpuSet("0-15"), "drift", since=minute(8))]
)
def test_an_honest_quarter_is_held_if_the_agent_was_heard_from_after_it(watched, later):
    at(watched, 7, Release("other"), actor="an-operator")
    assert causes(exported(watched, minute(3), minute(6)), since=minute(3)) == ["silent"]
    at(watched, 9, later)
    assert causes(exported(watched, minute(3), minute(6)), since=minute(3)) == []


@pytest.mark.parametrize("read", [stretch_of, exported])
def test_the_period_ends_now_and_only_a_few_heartbeats_are_forgiven(watched, read):
    watched.clock.now = minute(60)
    assert separation(read(watched), "x", "y").until == minute(60)
    assert causes(read(watched)) == causes(read(watched, heard=minute(59))) == ["silent"]
    assert causes(read(watched, heard=minute(59.9))) == []


def test_a_backup_speaks_for_no_time_after_its_last_event(watched, tmp_path):
    backup(watched, tmp_path / "copy")
    with Ledger.open(tmp_path / "copy") as copy:
        head = signed_head(copy, heard=minute(9))
        assert (head.time, head.heard) == (minute(2), None)
        for stretch in stretch_of(copy), exported(copy, None, minute(9)):
            assert causes(stretch, until=minute(9), decisions_only=True) == ["unrecorded"]
        assert usage(stretch_of(copy)).until == minute(2)
        with pytest.raises(Invalid, match="is a backup"):
            prune(copy, 2, tmp_path / "archive")
        assert copy.first == 1


def restored(ledger, folder):
    backup(ledger, folder / "copy")
    restore_backup(folder / "copy", folder / "new.db")
    return Ledger.open(folder / "new.db")


def test_the_time_that_a_restore_skipped_is_neither_held_nor_charged(watched, tmp_path):
    at(watched, 62, Release("other"), actor="an-operator")
    with restored(watched, tmp_path) as new:
        new.append(Observe(code="started"))
        cut = exported(new, None, minute(99))
        assert causes(cut, until=minute(99), decisions_only=True) == ["unrecorded"]
        assert causes(stretch_of(new), until=minute(30)) == ["lost"]
        assert causes(exported(new, None, minute(30), heard=new.state.time)) == ["silent"]
        used = usage(stretch_of(new), until=new.state.config.time)
    assert used.cpu_hours == {"shop": 1, "x": 2, "y": 2}
    assert [(gap.cause, gap.since) for gap in used.gaps] == [("lost", minute(62))]


def test_the_tenants_first_pods_may_be_among_the_events_lost(ledger, tmp_path):
    with restored(ledger, tmp_path) as new:
        new.append(x("1"), y("2"))
        assert causes(stretch_of(new), decisions_only=True) == ["lost"]


@pytest.mark.parametrize("gone", [["y"], ["x", "y"]])
def test_a_prune_turns_no_violation_into_held(ledger, tmp_path, gone):
    at(ledger, 1, x("1"), y("9"))
    at(ledger, 2, *map(Release, gone))
    at(ledger, 4, y("2"))
    prune(ledger, minute(3), tmp_path / "archive")
    for read in stretch_of, exported:
        assert causes(read(ledger), decisions_only=True) == ["unrecorded"]
        assert causes(read(ledger), since=minute(3), decisions_only=True) == []
    whole = Evidence(tmp_path / "archive", lines_of(ledger)).stretch()
    assert separation(whole, "x", "y").verdict == "violated"
