"""Following the log on a real server."""

import json
import subprocess
import time
from contextlib import ExitStack
from itertools import islice
from unittest.mock import Mock

import pytest

from numaledger import Busy, Release
from numaledger.api.app import create_app
from numaledger.api.tokens import OPERATOR
from numaledger.api.web import MAX_EXPORTS, MAX_LISTENERS
from numaledger.policies import place
from tests.api.calls import allocate, problem
from tests.builders import request
from tests.cluster.waiting import eventually
from tests.programs import PROGRAM, TOKEN, environment, serving

STREAM = "/v1/events/stream"


@pytest.fixture
def server(ledger):
    with serving("--db", ledger.path) as server:
        yield server


def ids(response, number):
    lines = (line for line in response.iter_lines() if line.startswith("id: "))
    return [int(line[4:]) for line in islice(lines, number)]


def test_a_stream_starts_now_or_where_it_left_off_and_sees_every_writer(server, ledger):
    (placed,) = place(ledger.state, request("db"))
    with server.client() as api:
        with api.stream("GET", STREAM) as everything, api.stream("GET", STREAM + "?pod=web") as web:
            ledger.append(*[placed, Release("db")] * 300)
            allocate(api, "web")
            assert (ids(everything, 601), ids(web, 1)) == (list(range(2, 603)), [602])
        with api.stream("GET", STREAM + "?after=1", headers={"Last-Event-ID": "600"}) as resumed:
            assert resumed.headers["Content-Type"].startswith("text/event-stream")
            assert ids(resumed, 2) == [601, 602]
        assert problem(api.get(STREAM, headers={"Last-Event-ID": "x"})) == (422, "invalid")
        assert problem(api.get(STREAM + "?after=999")) == (404, "unknown_moment")


def test_streams_are_capped_so_that_other_calls_go_on_and_a_closed_one_makes_room(server):
    with server.client() as api:
        with ExitStack() as listeners:
            for _ in range(MAX_LISTENERS):
                assert listeners.enter_context(api.stream("GET", STREAM)).status_code == 200
            assert problem(api.get(STREAM)) == (503, "busy")
            allocate(api, "db")

        def has_room():
            with api.stream("GET", STREAM) as again:
                return again.status_code == 200

        eventually(has_room, "room for a stream")


def test_exports_are_capped_and_a_finished_one_makes_room(api):
    with ExitStack() as exports:
        for _ in range(MAX_EXPORTS):
            exports.enter_context(api.stream("GET", "/v1/export"))
        assert problem(api.get("/v1/export")) == (503, "busy")
    assert [api.get("/v1/export").status_code for _ in range(5)] == [200] * 5


def test_revoking_a_token_ends_its_stream(server):
    with server.client() as api:
        token = api.post("/v1/tokens", json={"name": "wall", "role": "viewer"}).json()["token"]
        with server.client(token) as viewer, viewer.stream("GET", STREAM) as stream:
            api.delete("/v1/tokens/wall")
            assert set(islice(stream.iter_lines(), 20)) <= {":", ""}
            assert stream.is_closed


def test_a_stream_whose_token_can_no_longer_be_checked_ends_and_says_why(ledger):
    answers = Mock(side_effect=[OPERATOR, Busy("the API server is away", "sign_in_unavailable")])
    stream = create_app(ledger, answers).test_client().get(STREAM, buffered=True)
    assert stream.text.startswith('event: error\ndata: {"code":"sign_in_unavailable"')


def test_a_server_stops_cleanly_while_a_thread_still_serves_a_listener_that_left(ledger, capfd):
    with serving("--db", ledger.path) as server:
        with server.client() as api, api.stream("GET", STREAM) as stream:
            lines = stream.iter_lines()
            assert list(islice(lines, 3)) == [":", "", ":"]
        time.sleep(0.05)
        server.process.terminate()
        assert server.process.wait() == 0
    assert "panic" not in capfd.readouterr().err


def test_a_server_that_is_told_to_stop_ends_its_streams_instead_of_being_killed(server):
    with server.client() as api, api.stream("GET", STREAM) as stream:
        lines = stream.iter_lines()
        assert next(lines) == ":"
        server.process.terminate()
        assert set(lines) <= {":", ""}  # A stream that was cut off would raise.
        assert server.process.wait() == 0


@pytest.mark.parametrize("where", ["--db", "--server"])
def test_the_command_follows_across_a_restart_of_the_server(ledger, where):
    with ExitStack() as stack:
        with serving("--db", ledger.path) as server:
            place_of = ledger.path if where == "--db" else server.url
            command = [PROGRAM, "history", "--follow", "--json", where, place_of]
            env = environment(NUMALEDGER_TOKEN=TOKEN)
            follower = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.PIPE, env=env)
            )
            stack.callback(follower.kill)
            seqs = (json.loads(line)["seq"] for line in follower.stdout)
            assert next(seqs) == 1
            ledger.decide(place, request("db"))
            assert next(seqs) == 2
        ledger.append(Release("db"))
        with serving("--db", ledger.path, listen=server.url.removeprefix("http://")):
            assert next(seqs) == 3
