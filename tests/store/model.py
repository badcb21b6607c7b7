"""The rules again, in plain sets and dicts, for D16. It shares no code with the store."""

from dataclasses import dataclass, field
from math import ceil

EVERY_CPU = frozenset(range(16))
NODES = {0: {0, 1, 2, 3, 8, 9, 10, 11}, 1: {4, 5, 6, 7, 12, 13, 14, 15}}


class Rejected(Exception):
    pass


def require(condition):
    if not condition:
        raise Rejected


@dataclass(frozen=True)
class Tenant:
    """`memory` is in GiB, all on node `home`. `avoids` and `follows` name another's `app`."""

    qos: str
    size: float
    cpus: frozenset
    nodes: frozenset
    app: str
    avoids: str | None
    follows: str | None
    memory: int
    home: int
    lend: bool
    movable: bool
    isolate: bool
    isolated: bool


@dataclass
class Model:
    online: frozenset = EVERY_CPU
    isolated: frozenset = frozenset()
    memory: int = 64
    reserved: frozenset = frozenset({0, 8})
    cordoned: frozenset = frozenset()
    strict: bool = False
    pods: dict = field(default_factory=dict)
    reclaim: set = field(default_factory=set)
    observed: dict = field(default_factory=dict)
    refused: dict = field(default_factory=dict)

    def claim(self, pod):
        siblings = {cpu ^ 8 for cpu in pod.cpus & self.online} & self.online
        return pod.cpus | siblings if pod.isolate else pod.cpus

    def owners(self, cpu):
        return [pod for pod in self.pods.values() if cpu in self.claim(pod)]

    def unowned(self):
        return set(self.online - self.isolated).difference(*map(self.claim, self.pods.values()))

    def free(self):
        return self.unowned() - self.reserved - self.cordoned

    def poolable(self):
        return self.unowned() - self.reserved if self.strict else self.unowned()

    def shared(self):
        return self.poolable() - self.reclaim

    def reclaimable(self):
        lent = {cpu for pod in self.pods.values() if pod.lend for cpu in pod.cpus}
        usable = self.online - self.isolated - self.reserved - self.cordoned
        return self.free() | {cpu for cpu in lent & usable if len(self.owners(cpu)) == 1}

    def floors(self):
        """Each part of the machine, and how much of it the shared pool must keep."""
        shared = [pod for pod in self.pods.values() if pod.qos == "shared"]
        yield EVERY_CPU, max(1, ceil(sum(pod.size for pod in shared)))
        for node, cpus in NODES.items():
            yield cpus, ceil(sum(pod.size / len(pod.nodes) for pod in shared if node in pod.nodes))

    def check_pool(self, was):
        for part, floor in self.floors():
            require(len(self.shared() & part) >= min(floor, len(was & part)))

    def hurts(self, uid):
        pod = self.pods[uid]
        bound = sum(other.memory for other in self.pods.values() if other.home == pod.home)
        return (
            any(len(self.owners(cpu)) > 1 or cpu in self.reserved for cpu in self.claim(pod))
            or any(cpu not in self.online - self.cordoned for cpu in pod.cpus)
            or any((cpu in self.isolated) != pod.isolated for cpu in pod.cpus)
            or (pod.qos == "dedicated" and len(pod.cpus) != pod.size)
            or (pod.memory > 0 and bound > self.memory)
        )

    def presence(self, pod):
        def nodes_of(cpus):
            return {node for node, members in NODES.items() if members & cpus & self.online}

        reserved = nodes_of(self.reserved) if pod.qos == "system" else None
        return pod.nodes or reserved or nodes_of(EVERY_CPU)

    def clashes(self, uid):
        pod = self.pods[uid]
        return {
            (node, *pair)
            for name, other in self.pods.items()
            for pair, avoids in [
                ((uid, name), pod.avoids == other.app),
                ((name, uid), other.avoids == pod.app),
            ]
            if name != uid and avoids
            for node in self.presence(pod) & self.presence(other)
        }

    def lonely_nodes(self, uid):
        pod = self.pods[uid]
        others = [other for name, other in self.pods.items() if name != uid]
        company = set().union(*(self.presence(one) for one in others if one.app == pod.follows))
        first = not company and pod.follows == pod.app
        return set() if first or not pod.follows else self.presence(pod) - company

    def degraded(self):
        def starved(pod):
            home = {cpu for node in pod.nodes for cpu in NODES[node]} & self.online
            return pod.qos == "shared" and not self.shared() & (home or self.online)

        return {
            uid
            for uid, pod in self.pods.items()
            if self.hurts(uid) or self.clashes(uid) or starved(pod)
        }

    def settle_pools(self, granted, kept):
        """The store chooses which CPUs a short shared pool gets back; the rest is determined."""
        may_keep = self.reclaim & self.reclaimable() - granted
        self.reclaim = may_keep
        if short := [part for part, floor in self.floors() if len(self.shared() & part) < floor]:
            spare = may_keep & self.poolable() & set().union(*short)
            self.reclaim = may_keep - (spare if kept is None else spare - kept)
        for part, floor in self.floors():
            assert len(self.shared() & part) >= min(floor, len(self.poolable() & part))

    def allocate(self, uid, pod, fact, kept):
        require(uid not in self.pods)
        was = self.poolable()
        self.pods[uid] = pod
        self.refused.pop(uid, None)
        self.settle_pools(pod.cpus, kept)
        if not fact:
            require(not (self.hurts(uid) or self.clashes(uid) or self.lonely_nodes(uid)))
            self.check_pool(was - self.reclaim)

    def change(self, changed, kept):
        was = self.poolable()
        known = {uid: (self.clashes(uid), self.lonely_nodes(uid)) for uid in self.pods}
        granted = {cpu for uid, pod in changed.items() for cpu in pod.cpus - self.pods[uid].cpus}
        self.pods |= changed
        self.settle_pools(granted, kept)
        require(not any(map(self.hurts, changed)))
        self.check_pool(was - self.reclaim)
        for uid, (clashes, lonely) in known.items():
            require(self.clashes(uid) <= clashes and self.lonely_nodes(uid) <= lonely)

    def release(self, uid, kept):
        require(uid in self.pods)
        gone = self.pods.pop(uid)
        self.observed.pop(uid, None)
        if gone.qos == "reclaimed" and all(pod.qos != "reclaimed" for pod in self.pods.values()):
            self.reclaim = set()
        self.settle_pools(set(), kept)

    def set_pool(self, node, cpus):
        require(cpus <= NODES[node] & self.reclaimable())
        was, self.reclaim = self.shared(), self.reclaim - NODES[node] | cpus
        self.check_pool(was)

    def set_aside(self, reserved, cordoned, strict, kept):
        newly_reserved, newly_cordoned = reserved - self.reserved, cordoned - self.cordoned
        require(newly_reserved | newly_cordoned <= self.online)
        for pod in self.pods.values():
            require(not (self.claim(pod) & newly_reserved or pod.cpus & newly_cordoned))
        was = self.poolable()
        self.reserved, self.cordoned, self.strict = reserved, cordoned, strict
        self.settle_pools(set(), kept)
        self.check_pool(was - self.reclaim)
