"""The agent's loop. Only this thread writes to the ledger, so no other ever waits for it."""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..policies import reclaim
from ..store.calls import Policy
from ..store.cpuset import CpuSet
from ..store.errors import LedgerError, Refused
from ..store.ledger import Ledger
from ..store.records import EMPTY
from ..store.selectors import Pod
from ..store.state import State
from .books import Books, Sight, is_anothers
from .cgroups import Cgroups
from .checkpoint import check_not_static, inspect_checkpoint, manages_memory
from .client import ApiClient
from .containers import Containers
from .following import Follower
from .heartbeat import Heartbeat, last_heartbeat
from .inbox import Arrival, Inbox
from .machine import Machine
from .pins import Limits
from .placing import without_reclaim
from .plugin import Plugin
from .presence import Presence
from .reporting import Reporter
from .usage import Usage

TICK_SECONDS = 0.25  # How often the ledger is looked at, for what other processes wrote.
SWEEP_SECONDS = 5.0  # How often every cgroup is read back.
FETCH_SECONDS = 0.5
FIRST_LIST_SECONDS = 3.0


class Options(NamedTuple):
    node: str
    enforce: bool
    reclaim: bool
    reserved: CpuSet | None
    policy: Policy
    privileged_namespace: Collection[str]
    kubelet_dir: Path
    cgroup_root: Path
    nri_socket: Path


class Agent:
    def __init__(self, ledger: Ledger, api: ApiClient, options: Options) -> None:
        self._ledger, self._options, self._last_state = ledger, options, ledger.state
        self._policy = options.policy if options.reclaim else without_reclaim(options.policy)
        self._inbox, self._machine = Inbox(), Machine(ledger)
        self._stop, self._stopping = threading.Event(), False
        self._cgroups = Cgroups(options.cgroup_root)
        wake = self._inbox.wake
        self._follower = Follower(api, options.node, options.privileged_namespace, wake)
        self._books, self._presence = Books(ledger), Presence(ledger)
        self._told_limits = (last_heartbeat(ledger.path) or Heartbeat()).limits
        self._containers = Containers(
            self._state, self._cgroups, options.enforce, self._limits, self._books.were_dedicated
        )
        self._plugin = Plugin(
            options.nri_socket, self._containers, self._admit, self._follower, wake
        )
        self._reporter = Reporter(
            api,
            options.node,
            options.reclaim,
            policy=options.policy,
            privileged=options.privileged_namespace,
        )
        self._usage = Usage(self._cgroups)
        self._trouble = self._bad_checkpoint = ""
        self._has_stale_pools = not options.reclaim

    def run(self) -> None:
        """Until `stop`. Pins that exist are adopted before the runtime can ask for new ones."""
        self._start(self._follower.run)
        self._follower.tried.wait(FIRST_LIST_SECONDS)
        if not self._options.enforce:
            self._machine.adopt_reservation(self._options.kubelet_dir, self._options.reserved)
        self._pass(sweep=True)
        self._start(self._report)
        if self._options.enforce:
            self._start(self._plugin.run)
            self._start(self._plugin.push_updates)
        try:
            self._loop()
        finally:
            self._stop.set()
            self._presence.leave()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True
        self._inbox.wake()

    def _loop(self) -> None:
        swept, seen, owed = time.monotonic(), self._last_state, False
        while not self._stopping:
            news, arrival = self._inbox.take(TICK_SECONDS)
            if arrival:
                self._place(arrival, alone=not (news or self._has_work()))
            # A sweep gives way to the runtime, but not for long: it is also the heartbeat.
            if time.monotonic() - swept >= SWEEP_SECONDS + (TICK_SECONDS if arrival else 0):
                swept, seen = time.monotonic(), self._state()
                self._pass(sweep=True)
            elif not arrival and (news or owed or self._state() is not seen or self._is_behind()):
                seen = self._state()
                self._pass(sweep=False)
            elif not arrival:
                self._review()
            owed = bool(arrival)

    def _pass(self, sweep: bool) -> None:
        options = self._options
        if sweep and options.enforce:
            check_not_static(options.kubelet_dir)
            _, self._bad_checkpoint = inspect_checkpoint(options.kubelet_dir)
            self._containers.binds_memory = not manages_memory(options.kubelet_dir)
        before = self._state()
        with self._writing():
            self._write(self._look(sweep), sweep)
        self._review(anew=self._state() is not before)
        self._tell()

    def _place(self, arrival: Arrival, alone: bool) -> None:
        """The runtime is waiting, so all else that can wait is left to the next pass."""
        claim = self._follower.known.claims.get(uid := arrival.pod.uid)
        state = self._state()
        alone &= uid not in self._containers.started and not self._books.has_queue(state)
        with self._writing(arrival):
            if not (alone and claim) or claim.finished or uid in state.allocations:
                self._write(self._look(sweep=False)._replace(arriving=arrival.pod), sweep=False)
            else:
                self._books.place(claim, self._policy)

    @contextmanager
    def _writing(self, arrival: Arrival | None = None) -> Iterator[None]:
        try:
            yield
            self._trouble = ""
        except LedgerError as error:
            self._presence.lapse = self._trouble = f"the agent could not record: {error}"
        finally:
            self._inbox.answer(arrival, self._is_placed)

    def _look(self, sweep: bool) -> Sight:
        known, containers = self._follower.known, self._containers
        with containers.lock:
            containers.listed(one for claim in known.claims.values() for one in claim.running)
            containers.review(everything=sweep)
            runtime, running = containers.runtime_pods(), containers.running()
            started = frozenset(containers.started)
        has_processes = self._cgroups.is_populated if self._cgroups.top else runtime.__contains__
        return Sight(known, runtime, running, has_processes, started, bool(containers.obstacle))

    def _write(self, sight: Sight, sweep: bool) -> None:
        options, containers = self._options, self._containers
        self._machine.notice_hotplug(sweep)
        with containers.lock:
            events = list(containers.unrecorded)
        self._books.observe(events, sight)
        with containers.lock:
            for _ in events:
                containers.unrecorded.popleft()
        self._books.release(sight)
        if self._has_stale_pools:
            self._books.dissolve_pools(everyones=not options.enforce)
            self._has_stale_pools = False
        if options.enforce:
            self._books.enforce(sight, self._policy)
        else:  # Read last: the kubelet writes it before it starts a container.
            checkpoint, self._bad_checkpoint = inspect_checkpoint(options.kubelet_dir)
            if checkpoint:
                self._books.record(sight, checkpoint)
        if sweep and options.reclaim:
            usage = self._usage.sample(self._state().allocations)
            if usage is not None and reclaim(self._state(), usage):
                self._ledger.decide(reclaim, usage)
        connected = containers.obstacle == ""
        blind = self._no_cgroups() or ("" if connected else self._follower.problem)
        self._presence.account(blind, None if connected else self._follower.contact)

    def _review(self, anew: bool = True) -> None:
        with self._containers.lock:
            if anew:
                self._containers.review()
            if self._containers.owes_updates and self._containers.obstacle == "":
                self._plugin.updates_due.set()

    def _tell(self) -> None:
        follower, containers = self._follower, self._containers
        claims = follower.known.claims.items()
        started = [uid for uid, claim in claims if claim.started and not claim.finished]
        with containers.lock:
            running = {
                **dict.fromkeys(started + self._books.leavers, EMPTY),
                **containers.running(),
            }
            lifted = containers.lifted_pods()
        lifted |= self._told_limits.keys() & self._last_state.allocations.keys()
        self._told_limits = {uid: self._limits(uid) for uid in lifted}
        problems = (
            follower.problem, containers.obstacle, containers.problem, self._trouble,
            self._no_cgroups(), self._bad_checkpoint,
        )  # fmt: skip
        told = tuple(filter(None, problems))
        self._presence.tell(Heartbeat(running, told, follower.contact, limits=self._told_limits))

    def _admit(self, pod: Pod, seconds: float) -> bool:
        """In the runtime's thread. Most pods were placed when the API server told of them."""
        if not self._is_placed(pod):
            deadline = time.monotonic() + seconds
            self._follower.fetch(pod, min(FETCH_SECONDS, seconds / 2))
            self._inbox.ask(pod, deadline - time.monotonic())
        claim = self._follower.known.claims.get(pod.uid)
        started = self._containers.started
        insists = bool(claim and claim.required and not claim.given(started).started)
        cause = self._books.blocked.get(pod.uid)
        if insists and cause and not self._is_placed(pod):
            raise Refused(cause)
        return insists

    def _is_placed(self, pod: Pod) -> bool:
        state = self._state()
        return pod.uid in state.allocations and not is_anothers(state, pod)

    def _limits(self, uid: str) -> Limits:
        """The last that the kubelet is known to have accepted."""
        claim = self._follower.known.claims.get(uid)
        return claim.limits if claim and not claim.resizing else self._told_limits.get(uid, EMPTY)

    def _state(self) -> State:
        """A ledger that cannot be read leaves the last decisions in force."""
        with suppress(LedgerError):
            self._last_state = self._ledger.state
        return self._last_state

    def _is_behind(self) -> bool:
        return self._containers.is_unsettled or self._has_work()

    def _has_work(self) -> bool:
        """Of the kinds that nothing announces, and that come before a new pod."""
        return (
            bool(self._presence.lapse)
            or self._machine.has_changed
            or not all(map(self._cgroups.is_populated, self._books.leavers))
        )

    def _no_cgroups(self) -> str:
        root = self._cgroups.root
        return "" if self._cgroups.top else f"found no pods' cgroups in {root}; see --cgroup-root"

    def _report(self, stop: threading.Event) -> None:
        while not stop.wait(1):
            if (known := self._follower.known).complete:
                self._reporter.publish(self._last_state, known.documents)

    def _start(self, job: Callable[[threading.Event], None]) -> None:
        threading.Thread(target=job, args=[self._stop], daemon=True).start()
