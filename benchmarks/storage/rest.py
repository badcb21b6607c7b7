"""Contests in answering over HTTP, each application on its own granian, one request at a time."""

import json
import multiprocessing
import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from flask import Flask

from benchmarks.storage import plain_api
from benchmarks.storage.race import OURS, Contest, Contests, Steps, Stopwatch, check
from benchmarks.storage.work import PODS, Work, holdings_of
from numaledger import Ledger
from numaledger.api.addresses import Address
from numaledger.api.app import create_app
from numaledger.api.server import run
from numaledger.api.tokens import Tokens
from numaledger.kube.heartbeat import Heartbeat, beat

PAGE, PAGES, TIMEOUT_SECONDS = 100, 20, 60
Get = Callable[[str], bytes]


def contests(work: Work) -> Contests:
    """Each server has a ledger of its own, with the same decisions in it."""
    token, count = secrets.token_hex(16), PODS + work.scaled(PAGES) * PAGE
    with (
        work.ledger(count) as ours,
        work.ledger(count) as theirs,
        served(partial(our_app, ours.path, token), token) as get_ours,
        served(partial(plain_api.create_app, theirs.path), token) as get_theirs,
    ):

        def contest(title: str, steps: Callable[..., Steps], per_turn: int) -> Contest:
            times = work.turns * per_turn
            contestants = {
                OURS: partial(steps, ours, get_ours, times),
                "Flask and marshmallow": partial(steps, theirs, get_theirs, times),
            }
            return Contest(title, per_turn, contestants)

        title = f"REST assignment of {PODS} pods"
        yield contest(f"{title}, unchanged", unchanged, work.scaled(50))
        yield contest(f"{title}, after a write", partial(after_write, work), work.scaled(20))
        yield contest(
            f"REST page of {PAGE} events", partial(pages, count // PAGE), work.scaled(100)
        )
        for ledger in ours, theirs:
            ledger.configure(mode="enforce")
        yield contest(f"{title}, with an agent", with_agent, work.scaled(50))


def unchanged(ledger: Ledger, get: Get, times: int, watch: Stopwatch) -> Steps:
    first = get("/v1/assignment")
    check("the assignment", json.loads(first), plain_api.assignment_of(ledger))
    for _ in range(times):
        with watch:
            body = get("/v1/assignment")
        check("the assignment", body, first)
        yield


def after_write(work: Work, ledger: Ledger, get: Get, times: int, watch: Stopwatch) -> Steps:
    """Another process writes, as the agent does. Only our server catches up on the clock."""
    done = ledger.state.seq - 1
    for decision in work.decisions[done : done + times]:
        ledger.append(decision)
        get("/healthz")
        with watch:
            body = get("/v1/assignment")
        check("the assignment", json.loads(body), plain_api.assignment_of(ledger))
        yield
    check("the served node", holdings_of(ledger.state), work.holdings(done + times))


def with_agent(ledger: Ledger, get: Get, times: int, watch: Stopwatch) -> Steps:
    """An agent sees every pod on its CPUs, and beats before each call. Only ours reads that."""
    state = ledger.state
    beat(ledger.path, Heartbeat({uid: {"app": state.cpus_of(uid)} for uid in state.allocations}))
    get("/healthz")
    for _ in unchanged(ledger, get, times, watch):
        beat(ledger.path)
        yield


def pages(count: int, ledger: Ledger, get: Get, times: int, watch: Stopwatch) -> Steps:
    bodies: dict[int, bytes] = {}
    for number in range(times):
        after = 1 + number % count * PAGE
        with watch:
            body = get(f"/v1/events?after={after}&limit={PAGE}")
        check("a page read again", body, bodies.setdefault(after, body))
        yield
    for after, body in bodies.items():
        events = [json.loads(line) for line in ledger.lines(after=after, limit=PAGE)]
        check("a page", json.loads(body), {"events": events, "next": after + PAGE})


def our_app(path: Path, token: str) -> Flask:
    return create_app(Ledger.open(path), Tokens(path, token).authenticate)


@contextmanager
def serving(make_app: Callable[[], Flask]) -> Iterator[Address]:
    """A server that lasts for the block."""
    processes, address = multiprocessing.get_context("spawn"), Address.claim("127.0.0.1:0")
    listening = processes.Event()
    server = processes.Process(target=run, args=(make_app, address, None, listening.set))
    server.start()
    try:
        check("whether the server started", listening.wait(TIMEOUT_SECONDS), True)
        yield address
    finally:
        server.terminate()
        server.join()


@contextmanager
def served(make_app: Callable[[], Flask], token: str) -> Iterator[Get]:
    """A light client of such a server, on one connection that it keeps."""
    headers = {"Authorization": f"Bearer {token}"}
    with (
        serving(make_app) as address,
        closing(HTTPConnection(*address, timeout=TIMEOUT_SECONDS)) as connection,
    ):

        def get(path: str) -> bytes:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            check(path, response.status, 200)
            return response.read()

        yield get
