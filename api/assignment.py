"""The present assignment as JSON, encoding again only the pods whose answers may have changed."""

import threading
from collections.abc import Hashable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from ..kube.heartbeat import Heartbeat
from ..store.allocation import Allocation
from ..store.cpuset import CpuSet
from ..store.records import to_json
from ..store.state import State
from .answers import Assignment, PodAllocation
from .enforcement import Enforcement

Running = Mapping[str, Mapping[str, CpuSet]]
FIELDS = PodAllocation.__struct_fields__
# A pod's JSON has two halves: the fields that last as long as its allocation, and the rest.
GRANT, PLACE = FIELDS[: FIELDS.index("cpus")], FIELDS[FIELDS.index("cpus") :]


class Known(NamedTuple):
    """What follows from one allocation and the settings.

    Pods of one `group` run on the same pool, so one encoding of their place serves them all.
    """

    held: Allocation
    grant: bytes
    group: Hashable
    on_pools: bool

    @staticmethod
    def of(state: State, held: Allocation, answer: PodAllocation) -> "Known":
        online = state.topology.online
        parts = held.cpus, *map(held.container_cpus, answer.containers)
        keeps_to_its_own = held.qos == "dedicated" and all(part & online for part in parts)
        alone = held.qos == "dedicated" or held.cpus or answer.degraded
        group = object() if alone else (held.qos, held.numa_nodes)
        grant = b",%b," % _fields(answer, GRANT)[:-1]
        return Known(held, grant, group, held.request.lend or not keeps_to_its_own)


class Encoded:
    """One moment's pods. Each is its grant, which lasts as long as its allocation, and its place.

    A place also depends on the pools, on what the agent sees (`running`, which is None unless it
    is alive) and, for the few that are entangled, on other pods.
    """

    def __init__(self, state: State, running: Running | None, last: "Encoded | None") -> None:
        self.state, self.running = state, running
        self.known: dict[str, Known] = {}
        self.places: dict[Hashable, bytes] = {}
        if last and last.running is running:
            self.seen: dict[str, bytes] = last.seen
        else:
            self.seen = {uid: to_json(found) for uid, found in (running or {}).items()}
        if not last or last.state.config is not state.config:
            last = self  # It is still empty, so nothing is reused.
        self.pieces = self._pieces(last)

    def _pieces(self, last: "Encoded") -> list[bytes]:
        state, running, seen, places = self.state, self.running, self.seen, self.places
        # A heartbeat of this instant, which cannot lapse between one pod and the next.
        beat = None if running is None else Heartbeat(running, time=datetime.now(UTC))
        unseen = None if running is None else b"{}"
        pools = to_json([state.shared, state.reclaim])
        entangled, pieces = state.entangled, list[bytes]()
        for uid, held in state.allocations.items():
            known, answer = last.known.get(uid), None
            if not known or known.held is not held:
                answer = PodAllocation.of(state, uid, beat)
                known = Known.of(state, held, answer)
            self.known[uid] = known
            _, grant, group, on_pools = known
            # All that the place of a pod depends on, unless it is entangled.
            key = group, on_pools and pools, seen.get(uid, unseen)
            if uid not in entangled and (place := places.get(key) or last.places.get(key)):
                places[key] = place
            else:
                answer = answer or PodAllocation.of(state, uid, beat)
                place = _fields(answer, PLACE)[1:]
                if not (answer.degraded or uid in entangled):
                    places[key] = place
            pieces += grant, place
        if pieces:
            pieces[0] = pieces[0].removeprefix(b",")
        return pieces


class AssignmentEncoder:
    """Gives the bytes that `to_json(Assignment.of(state, heartbeat))` would."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: tuple[Encoded, Enforcement, bytes] | None = None

    def encode(self, state: State, heartbeat: Heartbeat | None) -> bytes:
        enforcement = Enforcement.of(state, heartbeat)
        running = heartbeat.running if heartbeat and enforcement.alive else None
        with self._lock:
            pods, said, whole = self._last or (None, None, b"")
            if not (pods and pods.state is state and pods.running is running):
                pods = Encoded(state, running, pods)
            elif said == enforcement:
                return whole
            opening = to_json(Assignment.without_pods(state, enforcement)).removesuffix(b"]}")
            whole = b"".join([opening, *pods.pieces, b"]}"])
            self._last = pods, enforcement, whole
            return whole


def _fields(answer: PodAllocation, names: tuple[str, ...]) -> bytes:
    return to_json({name: getattr(answer, name) for name in names})
