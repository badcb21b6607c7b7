"""The same node written with the `eventsourcing` package, in its fastest ordinary form.

The aggregate stays in memory between writes, events are classes rather than decorated methods,
and the log is read in large sections. It checks only that no CPU has two owners.
"""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any
from uuid import UUID

import msgpack
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate
from eventsourcing.persistence import IntegrityError, JSONTranscoder, Transcoder
from eventsourcing.utils import get_topic

from benchmarks.storage.work import Holdings, Plain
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

    def judge(self, fields: Plain) -> type[Aggregate.Event]:
        if "request" not in fields:
            return self.Released
        if not self.owned.isdisjoint(fields["cpus"]):
            raise ValueError(f"one of the CPUs {fields['cpus']} has an owner")
        return self.Allocated

    def holdings(self) -> Holdings:
        return {uid: event.cpus for uid, event in self.allocations.items()}


class Nodes(Application[UUID]):
    log_section_size = SECTION

    def commit(self, node: Node, decisions: Iterable[Plain]) -> None:
        for fields in decisions:
            node.trigger_event(node.judge(fields), **fields)
        self.save(node)

    def contend(self, node: Node, fields: Plain) -> None:
        """Commit beside other processes: on a conflict, take in their events and try again."""
        while True:
            try:
                kind, version = node.judge(fields), node.version + 1
                self.save(event := kind(node.id, version, kind.create_timestamp(), **fields))
                event.mutate(node)
                return
            except (IntegrityError, ValueError):
                if not [one.mutate(node) for one in self.events.get(node.id, gt=node.version)]:
                    raise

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


def application(path: Path, transcoder: type[Transcoder]) -> closing[Nodes]:
    settings = {
        "PERSISTENCE_MODULE": "eventsourcing.sqlite",
        "SQLITE_DBNAME": str(path),
        "TRANSCODER_TOPIC": get_topic(transcoder),
    }
    return closing(Nodes(settings))


def fields_of(event: Plain) -> Plain:
    """One of our events, as the arguments of the peer's."""
    fields = {name: value for name, value in event.items() if name not in STAMPS}
    return {"numa_nodes": [], **fields, "cpus": list(CpuSet.parse(event.get("cpus", "")))}
