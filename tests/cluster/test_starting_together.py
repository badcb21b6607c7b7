"""A server and an agent that start at one moment, on a ledger that does not exist yet."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from numaledger import CpuSet, Ledger
from numaledger.cli.startup import prepare
from tests.builders import D16
from tests.machines import write_sysfs


@pytest.mark.parametrize("attempt", range(5))
def test_both_start_on_one_log_with_the_settings_that_were_given(tmp_path, attempt):
    write_sysfs(tmp_path / "sys", D16)
    db, together = tmp_path / "new/node.db", threading.Barrier(2)

    def start(settings):
        together.wait()
        prepare(db, tmp_path / "sys", settings)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(start, [{}, {"node": "node1", "reserved": CpuSet.parse("1")}]))
    with Ledger.open(db) as ledger:
        state = ledger.replay()
    assert (state.node, str(state.reserved)) == ("node1", "1")
    assert state.seq <= 2
