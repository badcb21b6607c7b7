"""Running one trace through several policies, each on a node of its own, and keeping score."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from time import perf_counter_ns
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..store.allocation import Allocation
from ..store.calls import Policy, decisions_of
from ..store.cpuset import NO_CPUS, CpuSet
from ..store.decisions import Allocate, Configure, Event, Move, Refuse, Release, Resize
from ..store.errors import LedgerError, Unsafe
from ..store.records import EMPTY, Record
from ..store.request import Request
from ..store.state import State
from .resizing import resize
from .splits import splits
from .supply import available
from .traces import Ask, Leave, Step

Clock = Callable[[], int]  # In nanoseconds.
TIME_BITS = 7  # Times are tallied to within 2%, so that a longer trace takes no more memory.


class Answer(Record, frozen=True, omit_defaults=False):
    """What came of a request. `moves` is the CPUs now of the other pods that were disturbed."""

    outcome: Literal["placed", "refused", "rejected", "raised"]
    reason: str
    cpus: CpuSet = NO_CPUS
    numa_nodes: tuple[int, ...] = ()
    moves: Mapping[str, CpuSet] = EMPTY


class Case(Record, frozen=True, omit_defaults=False):
    """The trace's `number`th request, the CPUs that were free for it, and answers by policy."""

    number: int
    seq: int | None
    request: Request
    free: CpuSet
    answers: Mapping[str, Answer]


@dataclass
class Score:
    """How one policy did. docs/simulate.md says what each count means."""

    arrivals: int = 0
    placed: int = 0
    refused: int = 0
    avoidable: int = 0
    rejected: int = 0
    raised: int = 0
    resizes_refused: int = 0
    moves: int = 0
    numa_splits: int = 0
    l3_splits: int = 0
    core_splits: int = 0
    median_us: float | None = None
    p99_us: float | None = None
    first_fault: Case | None = None


class Report(NamedTuple):
    """A score by policy, and the first request on which each differs from the first policy."""

    scores: dict[str, Score]
    differences: list[Case]


def simulate(
    start: State,
    trace: Iterable[Step],
    policies: Mapping[str, Policy],
    clock: Clock = perf_counter_ns,
) -> Report:
    """Read the trace once, and give each step to every policy. `start` is usually empty."""
    runs = {name: Run(policy, start, clock) for name, policy in policies.items()}
    differences: dict[str, Case] = {}
    number = 0
    for step in trace:
        if not isinstance(step, Ask):
            for run in runs.values():
                run.undergo(step)
            continue
        number += 1
        answers: dict[str, Answer] = {}
        for name, run in runs.items():
            free = run.state.free
            if not (answer := run.answer(step)):
                continue
            answers[name] = answer
            if answer.outcome in ("rejected", "raised") and not run.score.first_fault:
                run.score.first_fault = Case(number, step.seq, step.request, free, {name: answer})
            first = next(iter(runs))
            if name not in differences and first in answers and _differ(answers[first], answer):
                both = {first: answers[first], name: answer}
                differences[name] = Case(number, step.seq, step.request, free, both)
    for run in runs.values():
        run.score.median_us = _percentile_us(run.times_ns, 0.5)
        run.score.p99_us = _percentile_us(run.times_ns, 0.99)
    return Report({name: run.score for name, run in runs.items()}, [*differences.values()])


def _differ(one: Answer, other: Answer) -> bool:
    return replace(one, reason="") != replace(other, reason="")


def _percentile_us(times_ns: Counter[int], share: float) -> float | None:
    times, rank = sorted(times_ns), share * times_ns.total()
    totals = zip(times, accumulate(times_ns[time] for time in times), strict=True)
    return next((round(time / 1000, 1) for time, total in totals if total >= rank), None)


@dataclass
class Run:
    """One policy's node, and its score so far."""

    policy: Policy
    state: State
    clock: Clock
    score: Score = field(default_factory=Score)
    times_ns: Counter[int] = field(default_factory=Counter)
    split: dict[str, set[str]] = field(default_factory=dict)  # The levels counted, by running pod.

    def __post_init__(self) -> None:
        self.empty = _emptied(self.state)

    def undergo(self, step: Leave | Configure) -> None:
        if isinstance(step, Configure):
            self.state = _configured(self.state, step)
            self.empty = _emptied(self.state)
            return
        self.split.pop(step.uid, None)
        if step.uid in self.state.allocations:
            self.state = self.state.after(Release(step.uid))

    def answer(self, ask: Ask) -> Answer | None:
        """None if the pod is here already or, for a resize, if it is not."""
        before, request, score = self.state, ask.request, self.score
        if (request.pod.uid in before.allocations) != ask.resize:
            return None
        answer = self._decide(ask)
        score.placed += answer.outcome == "placed" and not ask.resize
        score.moves += len(answer.moves)
        score.rejected += answer.outcome == "rejected"
        score.raised += answer.outcome == "raised"
        if ask.retry:
            return answer
        score.arrivals += not ask.resize
        if answer.outcome == "refused" and ask.resize:
            score.resizes_refused += 1
        elif answer.outcome == "refused":
            score.refused += 1
            score.avoidable += _had_room(before, request)
        return answer

    def _decide(self, ask: Ask) -> Answer:
        request, uid = ask.request, ask.request.pod.uid
        try:
            decisions = (
                resize(self.state, uid, request.cpus) if ask.resize else self._timed(request)
            )
        except (Exception, SystemExit) as error:
            return Answer("raised", f"{type(error).__name__}: {error}")
        try:
            events, after = self.state.preview(decisions)
        except LedgerError as error:
            return Answer("rejected", str(error))
        refusal = next((one for one in decisions if isinstance(one, Refuse)), None)
        if not refusal and uid not in after.allocations:
            return Answer("rejected", f"the policy neither allocated nor refused {request.pod}")
        self.state, moves, reason = after, {}, ""
        for event in events:
            if isinstance(event, Allocate | Move | Resize | Release) and event.pod:
                if now := after.allocations.get(event.pod.uid):
                    self._count_splits(now)
                if event.pod.uid == uid:
                    reason = event.reason
                else:
                    moves[str(event.pod)] = now.cpus if now else NO_CPUS
        if refusal:
            return Answer("refused", refusal.reason or refusal.code, moves=moves)
        held = after.allocations[uid]
        return Answer("placed", reason, held.cpus, held.numa_nodes, moves)

    def _timed(self, request: Request) -> list[Event]:
        started = self.clock()
        decisions = decisions_of(self.policy, self.state, (request,))
        took = self.clock() - started
        noise = max(0, took.bit_length() - TIME_BITS)
        self.times_ns[took >> noise << noise] += 1
        return decisions

    def _count_splits(self, held: Allocation) -> None:
        counted = self.split.setdefault(held.pod.uid, set())
        new = splits(self.empty, held) - counted
        counted |= new
        self.score.numa_splits += "numa" in new
        self.score.l3_splits += "l3" in new
        self.score.core_splits += "core" in new


def _had_room(state: State, request: Request) -> bool:
    """Whether there were CPUs enough in all, so that a refusal was avoidable."""
    if request.qos != "dedicated":
        return True
    spared = request.isolated or state.spare(request) >= request.cpus
    return spared and len(available(state, request)) >= request.cpus


def _emptied(state: State) -> State:
    return state.after(*map(Release, state.allocations))


def _configured(state: State, config: Configure) -> State:
    """Settings that suited the recorded pods may not suit these, which then stay as facts."""
    try:
        return state.after(config)
    except Unsafe:
        nodes = {node.id for node in config.topology.numa_nodes}
        adopted = [
            Allocate(
                held.request,
                held.cpus,
                fact=True,
                numa_nodes=tuple(nodes.intersection(held.numa_nodes)),
                containers=held.containers,
                memory=held.memory,
            )
            for held in state.allocations.values()
        ]
        return _emptied(state).after(config, *adopted)
