"""The same node written with the `eventsourcing` package, in its fastest ordinary form.

The aggregate stays in memory between writes, events are classes rather than decorated methods,
and the log is read in large sections. It checks only that no CPU has two owners.
"""

from collections.abc import Iterable
from contextlib import closing
from typing import Any
from uuid import UUID

import msgpack
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate
from eventsourcing.persistence import JSONTranscoder, Transcoder
from eventsourcing.utils import get_topic

from benchmarks.storage.work import Holdings, Plain, Work
from numaledger import CpuSet

SECTION = 1000
STAMPS = {"kind", "seq", "time", "hash", "more"}  # The package has its own, or needs none.


class Node(Aggregate):
    def __init__(self) -> None:
        self.allocations: dict[str, Node.Allocated] = {}
        self.owned: set[int] = set()

    class Allocated(Aggregate.Event):
        request: Plain
        cpus: list[int]
        numa_nodes: list[int]
        actor: str
        reason: str
        ruled_out: Plain | None = None

        def apply(self, node: "Node") -> None:
            node.allocations[self.request["pod"]["uid"]] = self
            node.owned.update(self.cpus)

    class Released(Aggregate.Event):
        uid: str
        pod: Plain
        cpus: list[int]
        numa_nodes: list[int]
        actor: str
        reason: str

        def apply(self, node: "Node") -> None:
            del node.allocations[self.uid]
            node.owned.difference_update(self.cpus)

    def record(self, fields: Plain) -> None:
        if "request" not in fields:
            self.trigger_event(self.Released, **fields)
        elif self.owned.isdisjoint(fields["cpus"]):
            self.trigger_event(self.Allocated, **fields)
        else:
            raise ValueError(f"one of the CPUs {fields['cpus']} has an owner")

    def holdings(self) -> Holdings:
        return {uid: event.cpus for uid, event in self.allocations.items()}


class Nodes(Application[UUID]):
    log_section_size = SECTION

    def commit(self, node: Node, decisions: Iterable[Plain]) -> None:
        for fields in decisions:
            node.record(fields)
        self.save(node)

    def query(self, statement: str) -> list[Any]:
        with self.recorder.datastore.transaction(commit=True) as cursor:
            cursor.execute(statement)
            return cursor.fetchall()


class MsgpackTranscoder(Transcoder):
    def __init__(self) -> None:
        self._packer = msgpack.Packer(datetime=True)

    def encode(self, obj: Any) -> bytes:
        return self._packer.pack(obj)

    def decode(self, data: bytes) -> Any:
        return msgpack.unpackb(data, timestamp=3)  # 3 asks for a datetime.


TRANSCODERS: dict[str, type[Transcoder]] = {
    "eventsourcing": JSONTranscoder,
    "eventsourcing, msgpack": MsgpackTranscoder,
}


def application(work: Work, transcoder: type[Transcoder]) -> closing[Nodes]:
    settings = {
        "PERSISTENCE_MODULE": "eventsourcing.sqlite",
        "SQLITE_DBNAME": str(work.path("events.db")),
        "TRANSCODER_TOPIC": get_topic(transcoder),
    }
    return closing(Nodes(settings))


def fields_of(event: Plain) -> Plain:
    """One of our events, as the arguments of the peer's."""
    fields = {name: value for name, value in event.items() if name not in STAMPS}
    return {"numa_nodes": [], **fields, "cpus": list(CpuSet.parse(event.get("cpus", "")))}
