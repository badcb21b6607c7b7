"""A running server needs no help when its clock steps back or a writer beside it dies."""

import threading
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from datetime import datetime

import pytest

from numaledger.audit import verify
from numaledger.audit.heads import parse_head
from tests.api.calls import allocate, body, cpus_by_pod
from tests.faults import writing
from tests.faults.disk import DIE
from tests.faults.writing import Promises
from tests.programs import serving


def test_times_never_decrease_when_a_servers_clock_steps_back(shims, folder, tmp_path, monkeypatch):
    writing.create(folder)
    monkeypatch.setenv("LD_PRELOAD", str(shims / "clock"))
    monkeypatch.setenv("TEST_CLOCK", str(setback := tmp_path / "setback"))
    with serving("--db", folder / "node.db") as server, server.client() as api:
        allocate(api, "before")
        setback.write_bytes(bytes(86_400))
        allocate(api, "during")
        assert api.delete("/v1/allocations/before").status_code == 200
        kept = parse_head(api.get("/v1/head").content)
        assert verify(api.get("/v1/export").content.splitlines()).last == kept.seq == 4
        setback.unlink()
        allocate(api, "after")
        times = [event["time"] for event in api.get("/v1/events").json()["events"]]
        created, before, during, released, after = map(datetime.fromisoformat, times)
        assert created < before == during == released < after
        assert [*cpus_by_pod(api, at=times[1])] == ["during"]
        assert verify(api.get("/v1/export").content.splitlines(), kept=kept).last == 5


def test_a_server_goes_on_when_a_writer_dies_in_its_flush_holding_the_lock(
    disk, folder, process, tmp_path
):
    promises, holding, doomed = (
        Promises(tmp_path / "promises"),
        threading.Event(),
        threading.Event(),
    )

    def hold_and_kill():
        if holding.is_set() or not promises():
            return 0
        holding.set()
        doomed.wait(60)
        return DIE

    writing.create(folder)
    with serving("--db", folder / "node.db") as server, server.client() as api:
        allocate(api, "db")
        disk.answer = hold_and_kill
        writer = process().submit(writing.write, folder, promises)
        with ThreadPoolExecutor(1) as pool:
            try:
                assert holding.wait(60)
                waiting = pool.submit(api.post, "/v1/allocations", json=body("web"))
                assert {*cpus_by_pod(api)} == {"db", "pod-0-0"}
            finally:
                doomed.set()
        with pytest.raises(BrokenProcessPool):
            writer.result()
        if waiting.result().status_code == 503:  # On a slow machine it may have given up waiting.
            allocate(api, "web")
        assert "web" in cpus_by_pod(api)
        assert verify(api.get("/v1/export").content.splitlines()).last >= 4
