"""Histories to audit, and forgeries of them."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from random import Random

from numaledger import Allocate, CpuSet, LedgerError, Move, Reclaim, Release, Resize
from numaledger.audit import export
from numaledger.audit.exporting import framed
from numaledger.audit.heads import Signer
from numaledger.store import chain
from numaledger.store.accounts import Accounts
from numaledger.store.shapes import grid
from numaledger.store.state import State
from tests.builders import D16, request
from tests.store.steps import give, pooled

START = datetime(2025, 1, 1, tzinfo=UTC)


def minute(count):
    return START + timedelta(minutes=count)


class Clock:
    now = START

    def __call__(self):
        return self.now


def at(ledger, minutes, *decisions, **options):
    ledger.clock.now = minute(minutes)
    return ledger.append(*decisions, **options)


def x(cpus, **fields):
    return give("x", cpus, namespace="x", **fields)


def y(cpus, **fields):
    return give("y", cpus, namespace="y", **fields)


def lines_of(ledger, *span, **filters):
    return b"".join(export(ledger, *span, **filters)).splitlines(keepends=True)


def churn(ledger, events):
    """Pods come and go on CPU 3, in commits of up to 100 events."""
    for done in range(0, events, 100):
        ledger.append(*[give("churn", "3"), Release("churn")] * (min(100, events - done) // 2))


def edited(lines, number, old, new):
    assert old in lines[number - 1]
    return [line.replace(old, new) if n == number else line for n, line in enumerate(lines, 1)]


def forged(ledger, bodies):
    """An export of these events, hashed anew and signed with this ledger's key."""
    previous, lines = b"0" * 64, []
    for body in bodies:
        previous = sha256(previous + body.rstrip()[:-66]).hexdigest().encode()
        lines.append(body.rstrip()[:-66] + previous + b'"}')
    accounts = Accounts.before(chain.decode(lines[0]))
    accounts.advance([chain.decode(lines[-1])])
    head = Signer(ledger).sign(State(accounts), accounts.time)
    return b"".join(framed(json.loads(lines[0])["node"], None, lines, head)).splitlines(True)


def random_history(ledger, seed, steps=60):
    """Pods of every class from three namespaces: arriving, moving, lending, on changing cores."""
    random = Random(seed)

    def cpus(count):
        return CpuSet(random.sample(sorted(ledger.state.free or [1]) * count, count))

    def decisions(name):
        held = random.choice([*ledger.state.allocations.values()] or [None])
        fields = {"namespace": random.choice("abcc")}
        match random.choice(["give", "give", "pool", "leave", "leave", "move", "grow", "lend"]):
            case "give":
                fields |= {"lend": random.random() < 0.4, "fact": random.random() < 0.1}
                return [give(name, cpus(random.randint(1, 2)), **fields)]
            case "pool":
                qos = random.choice(["shared", "reclaimed", "reclaimed", "system"])
                return [pooled(name, 1, qos, random.choice([(), (0,), (1,)]), **fields)]
            case "leave" if held:
                return [Release(held.pod.uid)]
            case "move" if held:
                return [Move(held.pod.uid, cpus(len(held.cpus)))]
            case "grow" if held:
                wanted = request(held.pod.uid, len(held.cpus) + 1, namespace=held.pod.namespace)
                return [Resize(wanted, held.cpus | cpus(1))]
            case "lend":
                node = random.choice(ledger.state.topology.cpu_nodes)
                lent = held.cpus if held and held.request.lend else CpuSet()
                return [Reclaim(node.id, (lent | cpus(2)) & node.cpus)]
        return [Allocate(request(name, 1, qos="system", namespace="c"))]

    for step in range(steps):
        ledger.clock.now += timedelta(minutes=random.choice([0, 1, 1, 2]))
        with suppress(LedgerError):
            if random.random() < 0.06:
                ledger.configure(topology=random.choice([D16, grid(2, 1, 2, 4, threads=1)]))
            else:
                names = [f"p{step}-{n}" for n in range(random.choice([1, 1, 2]))]
                ledger.append(*(one for name in names for one in decisions(name)))
