"""Contests in writing durably: given decisions, singly and in batches, and placed pods."""

from collections.abc import Sequence
from functools import partial

from eventsourcing.persistence import Transcoder

from benchmarks.storage import etcd, files, sourced
from benchmarks.storage.race import OURS, Contest, Contestant, Contests, Steps, Stopwatch, check
from benchmarks.storage.work import BATCH, EVENTS_PER_TURN, PODS, TOPOLOGY, Work, holdings_of
from numaledger import Allocate, Ledger, Release
from numaledger.policies import place


def contests(work: Work) -> Contests:
    yield appending(work, "One durable append", 1, work.scaled(1024))
    yield appending(work, f"A batch of {BATCH}", BATCH, work.scaled(EVENTS_PER_TURN // BATCH))
    yield placing(work)


def appending(work: Work, title: str, size: int, per_turn: int) -> Contest:
    commits = [slice(n, n + size) for n in range(PODS, PODS + work.turns * per_turn * size, size)]
    contestants: dict[str, Contestant] = {OURS: partial(append, work, commits)}
    for name, transcoder in sourced.TRANSCODERS.items():
        contestants[name] = partial(save, work, transcoder, commits)
    data = [b"\n".join(work.lines[commit]) for commit in commits]
    contestants["bare flush"] = partial(files.flush, work.path("flushed"), data)
    if size == 1 and etcd.PROGRAM:
        contestants["etcd put"] = partial(etcd.put, work.path("etcd"), data)
    return Contest(title, per_turn, contestants, "cpu" if size == 1 else "")


def append(work: Work, commits: Sequence[slice], watch: Stopwatch) -> Steps:
    with work.ledger() as ledger:
        for commit in commits:
            decisions = work.decisions[commit]
            with watch:
                ledger.append(*decisions)
            yield
    check_reopened(work, ledger, commits[-1].stop)


def save(
    work: Work, transcoder: type[Transcoder], commits: Sequence[slice], watch: Stopwatch
) -> Steps:
    count, node = commits[-1].stop, sourced.Node()
    given = [sourced.fields_of(event) for event in work.plain[:count]]
    with sourced.application(work.path("events.db"), transcoder) as app:
        app.commit(node, given[:PODS])
        for commit in commits:
            decisions = given[commit]
            with watch:
                app.commit(node, decisions)
            yield
        stored = app.repository.get(node.id)
    check("the peer's log", (stored.version, stored.holdings()), (1 + count, work.holdings(count)))


def placing(work: Work) -> Contest:
    """Only dedicated pods are timed, since the kubelet writes nothing for the others."""
    dedicated = [
        number
        for number, decision in enumerate(work.decisions[PODS:], PODS)
        if isinstance(decision, Allocate) and decision.cpus
    ]
    per_turn = len(dedicated) // work.turns
    timed = dedicated[: per_turn * work.turns]
    contestants = {
        OURS: partial(decide, work, timed),
        "two kubelet checkpoints": partial(checkpoint, work, timed),
    }
    return Contest("`decide(place, ...)`, a dedicated pod", per_turn, contestants)


def decide(work: Work, timed: Sequence[int], watch: Stopwatch) -> Steps:
    with work.ledger() as ledger:
        done = PODS
        for number in timed:
            ledger.append(*work.decisions[done:number])
            request, done = work.decisions[number].request, number + 1
            with watch:
                ledger.decide(place, request)
            yield
    check_reopened(work, ledger, done)


def checkpoint(work: Work, timed: Sequence[int], watch: Stopwatch) -> Steps:
    """The kubelet is told which CPUs to give: only its writes count."""
    state, count = files.Checkpoint(work.path("cpu_manager_state"), TOPOLOGY.online), timed[-1] + 1
    for number, decision in enumerate(work.decisions[:count]):
        if isinstance(decision, Release):
            state.forget(decision.uid)
        elif decision.cpus and number < PODS:
            state.allocate(decision.pod.uid, decision.cpus)
        elif decision.cpus:
            with watch:
                state.allocate(decision.pod.uid, decision.cpus)
            yield
    dedicated = {uid: cpus for uid, cpus in work.holdings(count).items() if cpus}
    check("the checkpoint", state.stored(), dedicated)


def check_reopened(work: Work, closed: Ledger, count: int, passing: int = 0) -> None:
    """It has the first `count` decisions, and then some `passing` ones that change nothing."""
    with Ledger.open(closed.path) as ledger:
        state = ledger.replay()
    check("our log", (state.seq - passing, holdings_of(state)), (1 + count, work.holdings(count)))
