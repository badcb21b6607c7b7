"""The agent's loop. Only this thread writes to the ledger, so no other ever waits for it."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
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
from ..store.topology import Topology
from .adoption import reservation
from .books import Books, Sight
from .cgroups import Cgroups
from .checkpoint import check_not_static, inspect_checkpoint, manages_memory
from .client import ApiClient
from .containers import Containers
from .following import Follower
from .heartbeat import Heartbeat
from .placing import without_reclaim
from .plugin import Plugin
from .presence import Presence
from .reporting import Reporter
from .usage import Usage

TICK_SECONDS = 0.25  # How often the ledger is looked at, for what other processes wrote.
SWEEP_SECONDS = 5.0  # How often every cgroup is read back.
FETCH_SECONDS = 0.5
FIRST_LIST_SECONDS = 3.0
log = logging.getLogger(__name__)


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


class Arrival(NamedTuple):
    pod: Pod
    decided: threading.Event


class Agent:
    def __init__(self, ledger: Ledger, api: ApiClient, options: Options) -> None:
        self._ledger, self._options, self._last_state = ledger, options, ledger.state
        self._policy = options.policy if options.reclaim else without_reclaim(options.policy)
        self._inbox: queue.SimpleQueue[Arrival | None] = queue.SimpleQueue()
        self._stop, self._stopping = threading.Event(), False
        self._cgroups = Cgroups(options.cgroup_root)
        self._follower = Follower(api, options.node, options.privileged_namespace, self._wake)
        self._containers = Containers(self._state, self._cgroups, options.enforce)
        self._plugin = Plugin(options.nri_socket, self._containers, self._admit, self._wake)
        self._reporter = Reporter(api, options.node, options.reclaim)
        self._books, self._presence = Books(ledger), Presence(ledger)
        self._usage = Usage(self._cgroups)
        self._trouble = self._bad_checkpoint = ""
        self._has_stale_pools = not options.reclaim
        self._online: str | None = ""
        self._awaited: Arrival | None = None

    def run(self) -> None:
        """Until `stop`. Pins that exist are adopted before the runtime can ask for new ones."""
        self._start(self._follower.run)
        self._follower.tried.wait(FIRST_LIST_SECONDS)
        if not self._options.enforce:
            self._adopt_reservation()
        self._pass(None, sweep=True)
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
        self._wake()

    def _loop(self) -> None:
        swept, seen = time.monotonic(), self._last_state
        while not self._stopping:
            woken, arrival = self._wait()
            if sweep := time.monotonic() - swept >= SWEEP_SECONDS:
                swept = time.monotonic()
            if woken or sweep or self._state() is not seen or self._has_work():
                seen = self._state()
                self._pass(arrival, sweep)
            else:
                self._review()

    def _wait(self) -> tuple[bool, Arrival | None]:
        """The runtime asks about one pod at a time, so only the latest can still be waiting."""
        try:
            arrival = self._inbox.get(timeout=TICK_SECONDS)
        except queue.Empty:
            return False, None
        while not self._inbox.empty():
            arrival = self._inbox.get() or arrival
        return True, arrival

    def _pass(self, arrival: Arrival | None, sweep: bool) -> None:
        known, containers, options = self._follower.known, self._containers, self._options
        if sweep and options.enforce:
            check_not_static(options.kubelet_dir)
            _, self._bad_checkpoint = inspect_checkpoint(options.kubelet_dir)
            containers.binds_memory = not manages_memory(options.kubelet_dir)
        with containers.lock:
            containers.listed(one for claim in known.claims.values() for one in claim.running)
            containers.review(everything=sweep)
            runtime, running = containers.runtime_pods(), containers.running()
        has_processes = self._cgroups.is_populated if self._cgroups.top else runtime.__contains__
        try:
            self._write(
                Sight(known, runtime, running, has_processes, arrival and arrival.pod), sweep
            )
            self._trouble = ""
        except LedgerError as error:
            self._presence.lapse = self._trouble = f"the agent could not record: {error}"
        finally:
            awaited = self._awaited  # The pass that its fetch set off may have placed it already.
            if awaited and (awaited is arrival or awaited.pod.uid in self._state().allocations):
                awaited.decided.set()
        self._review()
        self._tell()

    def _write(self, sight: Sight, sweep: bool) -> None:
        options, containers = self._options, self._containers
        self._notice_hotplug(sweep)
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
            usage = self._usage.sample(sight.running)
            if reclaim(self._state(), usage):
                self._ledger.decide(reclaim, usage)
        connected = containers.obstacle == ""
        blind = self._no_cgroups() or ("" if connected else self._follower.problem)
        self._presence.account(blind, None if connected else self._follower.contact)

    def _review(self) -> None:
        with self._containers.lock:
            if self._containers.review() and self._containers.obstacle == "":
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
        problems = (
            follower.problem, containers.obstacle, containers.problem, self._trouble,
            self._no_cgroups(), self._bad_checkpoint,
        )  # fmt: skip
        self._presence.tell(Heartbeat(running, tuple(filter(None, problems)), follower.contact))

    def _admit(self, pod: Pod, seconds: float) -> None:
        """In the runtime's thread. Most pods were placed when the API server told of them."""
        if pod.uid in self._state().allocations:
            return
        deadline, arrival = time.monotonic() + seconds, Arrival(pod, threading.Event())
        self._awaited = arrival
        self._follower.fetch(pod, min(FETCH_SECONDS, seconds / 2))
        self._inbox.put(arrival)
        arrival.decided.wait(deadline - time.monotonic())
        if cause := self._books.blocked.get(pod.uid):
            raise Refused(cause)

    def _state(self) -> State:
        """A ledger that cannot be read leaves the last decisions in force."""
        with suppress(LedgerError):
            self._last_state = self._ledger.state
        return self._last_state

    def _has_work(self) -> bool:
        """Of the kinds that nothing announces."""
        return (
            bool(self._presence.lapse)
            or self._containers.is_unsettled
            or self._online_now() != self._online
            or not all(map(self._cgroups.is_populated, self._books.leavers))
        )

    def _online_now(self) -> str:
        with suppress(OSError):
            return Path(self._last_state.config.sysfs, "devices/system/cpu/online").read_text()
        return ""

    def _notice_hotplug(self, sweep: bool) -> None:
        """A CPU's files appear one by one, so the machine is read again until the next sweep."""
        if (online := self._online_now()) != self._online:
            self._ledger.configure(topology=Topology.from_sysfs(self._last_state.config.sysfs))
            self._online = online if sweep else None

    def _adopt_reservation(self) -> None:
        if not (checkpoint := inspect_checkpoint(self._options.kubelet_dir)[0]):
            return
        try:
            settings = reservation(self._state(), checkpoint, self._options.reserved)
            self._ledger.configure(reason="as the kubelet has it", **settings)
        except LedgerError as error:
            log.warning("cannot record the kubelet's reservation: %s", error)

    def _no_cgroups(self) -> str:
        root = self._cgroups.root
        return "" if self._cgroups.top else f"found no pods' cgroups in {root}; see --cgroup-root"

    def _report(self, stop: threading.Event) -> None:
        while not stop.wait(1):
            if (known := self._follower.known).complete:
                self._reporter.publish(self._last_state, known.documents)

    def _start(self, job: Callable[[threading.Event], None]) -> None:
        threading.Thread(target=job, args=[self._stop], daemon=True).start()

    def _wake(self) -> None:
        self._inbox.put(None)
