"""What each released format stored still opens, whole. The files are never made again or edited.

In `1/`, a ledger and its export hold every kind of event. The pruned ledger is the same log, cut
at its event 22 and then continued for long enough to have snapshots and summaries.
"""

import lzma
import shutil
from pathlib import Path

import pytest

from numaledger import Ledger, Release
from numaledger.audit import export, read_export, verify
from numaledger.policies import place
from numaledger.store.decisions import KINDS
from tests.programs import run

FOLDER = Path(__file__).parent / "1"
EXPORT = FOLDER / "export.jsonl"
KEY = "SHA256:f693d2c2c44317f4f4b10ac5dfe330fec2488866b2a619b86296481168965fea"
HEAD = "fa3eb04a404b46069776f36995448033bab2c71a2f3805587b373d13d5619153"
LATER_HEAD = "001c65472837669debc263cdc330329396175fb5e984615be09a6494a4d0b60f"


@pytest.fixture
def thaw(tmp_path):
    def thawed(name):
        (path := tmp_path / "node.db").write_bytes(lzma.decompress((FOLDER / name).read_bytes()))
        return Ledger.open(path, actor="ana")

    return thawed


def assert_is_the_frozen_node(state):
    assert {uid: str(state.cpus_of(uid)) for uid in state.allocations} == {
        "u-db": "1-2,9-10",
        "u-vault": "3",
        "u-encode": "5,7,13",
        "web": "4,6,12,14",
        "dns": "0,8",
        "scan": "15",
    }
    assert (state.withheld, state.reclaim, state.cordoned) == ({11}, {15}, {6})
    assert (state.config.mode, state.watched) == ("enforce", True)
    assert state.observed["u-db"]["main"].code == "drift"
    assert state.allocations["u-db"].memory == {0: 8 * 2**30}
    assert state.allocations["u-db"].pod.labels["équipe"] == "données"


def test_the_export_verifies_and_holds_every_kind_of_event():
    verified = verify(EXPORT, key=KEY)
    assert (verified.last, verified.head) == (22, HEAD)
    assert {event.kind for event in read_export(EXPORT)} == set(KINDS)


def test_the_ledger_opens_with_the_same_bytes_and_goes_on(thaw):
    with thaw("ledger.xz") as ledger:
        assert list(ledger.lines()) == EXPORT.read_bytes().splitlines()[1:-1]
        assert ledger.replay() == ledger.state
        assert_is_the_frozen_node(ledger.state)
        request = ledger.state.allocations["u-db"].request
        assert ledger.decide(place, request, idempotency_key="first").events[0].seq == 2
        ledger.append(Release("u-db"))
        assert verify(b"".join(export(ledger)).splitlines(True)).last == 23


def test_the_pruned_ledger_opens_and_joins_the_export(thaw, tmp_path):
    with thaw("pruned-ledger.xz") as ledger:
        assert (ledger.first, ledger.state.head) == (23, LATER_HEAD)
        assert ledger.replay() == ledger.state
        assert_is_the_frozen_node(ledger.state)
        assert [len(list(ledger.events(cpu=cpu))) for cpu in (4, 12, 14)] == [1000, 1048, 0]
        (later := tmp_path / "later.jsonl").write_bytes(b"".join(export(ledger)))
    assert verify(EXPORT, later).head == LATER_HEAD


def test_a_ledger_is_restored_from_the_export(tmp_path):
    copy = shutil.copy(EXPORT, tmp_path)
    assert run("restore", copy, "--db", "new.db", cwd=tmp_path).returncode == 0
    with Ledger.open(tmp_path / "new.db") as ledger:
        assert_is_the_frozen_node(ledger.state)
