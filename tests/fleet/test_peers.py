"""Where the token goes, and what a dead, slow or endless peer can cost."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import chain, repeat
from threading import Semaphore, Thread

import pytest

from numaledger.api.credentials import self_signed
from numaledger.fleet import batch, collector, peer, visit
from numaledger.fleet.database import Database
from numaledger.fleet.peer import Peer, Unreachable
from numaledger.fleet.sources import Source
from tests.cluster.waiting import eventually
from tests.programs import TOKEN

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


@contextmanager
def answering(pieces, pause=0):
    def answer():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(65536)
            for piece in pieces:
                connection.sendall(piece)
                time.sleep(pause)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=answer, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def endless(start, piece):
    return chain([start], repeat(piece))


@pytest.mark.parametrize(
    ("pieces", "pause", "complaint"),
    [
        (endless(OK + b"Trickle: ", b"x"), 0.05, "within 0.5 s"),
        (endless(OK + b"\r\n", b" "), 0.05, "within 0.5 s"),
        (endless(b"", b"HTTP/1.1 100 Continue\r\n\r\n"), 0, "within 0.5 s|no answer"),
        (endless(OK + b"\r\n", b" " * 65536), 0, "longer than"),
        (endless(b"HTTP/1.1 500 No\r\n\r\n", b" " * 65536), 0, "longer than"),
        (endless(CHUNKED + b"fffffffffff\r\n", b" " * 65536), 0, "longer than"),
        (endless(CHUNKED + b"-5\r\n", b" " * 65536), 0, "longer than|no answer"),
        ([OK + b"Content-Length: 99\r\n\r\n{}"], 0, "cut short"),
        ([OK + b"\r\n<html>"], 0, "no numaledger server"),
        ([b"HTTP/1.1 307 Go\r\nLocation: /elsewhere\r\n\r\n"], 0, "answered 307"),
    ],
)
def test_no_answer_takes_unbounded_time_or_memory(monkeypatch, pieces, pause, complaint):
    monkeypatch.setenv("NUMALEDGER_TOKEN", TOKEN)
    with (
        answering(pieces, pause) as url,
        closing(Peer(Source(url), 0.5 if "within" in complaint else 30)) as asked,
        pytest.raises(Unreachable, match=complaint),
    ):
        asked.get("/v1/head", dict, 2**20)


def test_a_visit_ends_though_the_node_is_still_ahead(fleet, node, monkeypatch):
    monkeypatch.setattr(visit, "VISIT_SECONDS", 0)
    fleet.collect(node, status=3)
    assert "still behind" in fleet("logs").stdout


def test_events_that_take_too_long_to_check_are_given_up(fleet, node, monkeypatch):
    monkeypatch.setattr(batch, "CHECKING_SECONDS", -1)
    fleet.collect(node, status=3)
    assert "s to check" in fleet("logs").stdout


def test_a_slow_export_waits_apart_from_the_others(fleet, node, nodes, monkeypatch):
    monkeypatch.setattr(batch, "QUICK_CPU_SECONDS", -1)
    with ThreadPoolExecutor(1) as pool, closing(Database(fleet.url, writer=True)) as database:
        monkeypatch.setenv("NUMALEDGER_TOKEN", TOKEN)
        slow = [nodes(name) for name in "xyz"]
        with visit._checking_slowly:
            sources = [Source(one.url) for one in slow]
            waiting = pool.submit(collector.Collector(database, lambda: sources).once)
            eventually(lambda: all(one.calls.count("/v1/export") == 2 for one in slow))
            monkeypatch.setattr(batch, "QUICK_CPU_SECONDS", 60)
            fleet.collect(node)
            assert fleet.lines() == node.lines()
        waiting.result()
    assert all(map(fleet.has, slow))


def test_with_no_room_for_a_long_export_it_comes_in_pieces(fleet, node, monkeypatch):
    monkeypatch.setattr(peer, "LONG_BYTES", 9000)
    monkeypatch.setattr(peer, "_long_answers", Semaphore(0))
    fleet.collect(node.churn(20))
    assert fleet.lines() == node.lines()
    assert node.calls.count("/v1/export") > 2


def test_silent_nodes_delay_no_other(fleet, node):
    with socket.create_server(("127.0.0.1", 0), backlog=256) as silent:
        dead = [f"http://127.0.0.1:{silent.getsockname()[1]}/{n}" for n in range(100)]
        with fleet.collecting("--timeout=3600", "--server", *dead, node.url):
            for _ in range(3):
                node.churn(1)
                eventually(lambda: fleet.has(node), "the living node's events")
    assert fleet.lines() == node.lines()


def test_failing_nodes_never_take_the_places_of_the_others(fleet, node):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        more_than_fit = range(sum(collector.PLACES.values()) + 1)
        dead = [f"http://127.0.0.1:{silent.getsockname()[1]}/{n}" for n in more_than_fit]
        fleet.collect(*dead, status=3)
        silent.listen(512)
        with fleet.collecting("--timeout=3600", "--server", *dead, node.url):
            eventually(lambda: fleet.has(node), "the living node's events")
    assert fleet.lines() == node.lines()


def test_the_token_goes_only_to_a_peer_whose_certificate_holds(fleet, nodes, tmp_path):
    own, other = (self_signed(tmp_path / name, ["127.0.0.1"]) for name in "ab")
    misnamed = self_signed(tmp_path / "c", ["elsewhere"])
    a, c = nodes("a", tls=own), nodes("c", tls=misnamed)
    fleet.collect(a, status=3)
    fleet.collect(a, "--ca-file", other[0], status=3)
    fleet.collect(c, "--ca-file", misnamed[0], status=3)
    fleet.collect(f"b={a.url}", "--credentials", tmp_path, status=3)
    assert a.calls == c.calls == []
    fleet.collect(f"a={a.url}", "--credentials", tmp_path)
    assert fleet.lines() == a.lines()


def test_each_node_can_have_its_own_token(fleet, nodes, tmp_path):
    (tmp_path / "a.token").write_text(TOKEN)
    servers = [f"--server={name}={nodes(name).url}" for name in "ab"]
    options = "--once", "--credentials", tmp_path
    fleet("collect", *servers, *options, status=3, NUMALEDGER_TOKEN="another")
    assert fleet.states() == [("a", "current")]
    assert "Failing: b: it says: send a valid token" in (said := fleet("logs").stdout)
    assert "NUMALEDGER_TOKEN, --token-file" in said


@pytest.mark.parametrize(
    ("option", "status", "complaint"),
    [
        ("--timeout=nan", 2, "not a number"),
        ("--interval=nan", 2, "not a number"),
        ("--credentials={}", 1, "give NODE="),
        ("--token-file={}/absent", 1, "cannot read the token"),
    ],
)
def test_an_option_that_cannot_work_is_refused(fleet, node, tmp_path, option, status, complaint):
    assert complaint in fleet.collect(node, option.format(tmp_path), status=status).stderr


def test_a_single_round_that_is_stopped_is_not_up_to_date(fleet):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        silent.settimeout(60)
        with fleet.collecting("--once", "--server", url) as process, silent.accept()[0]:
            process.terminate()
            assert "Stopped before" in process.communicate(timeout=60)[0]
    assert process.returncode == 3


@pytest.mark.parametrize(
    ("servers", "complaint"),
    [
        (["http://node.invalid:8640"], "would send the token in the clear"),
        (["https://ada:hunter2@node.invalid"], "takes no user or password"),
        (["a=https://one.invalid", "a=https://two.invalid"], "the same node's name"),
        (["node.invalid"], "not a server's URL"),
    ],
)
def test_a_bad_server_is_refused_before_anything_is_sent(fleet, servers, complaint):
    output = fleet.collect(*servers, status=1).output
    assert complaint in output
    assert "hunter2" not in output
