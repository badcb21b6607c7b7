"""This node's pods as the API server last told of them. Silence and failure change nothing."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

from ..store.records import EMPTY
from ..store.selectors import Pod
from .claims import Claim, is_same, read_claim
from .client import ApiClient, ClusterError, Json
from .watching import Watcher

REMEMBERED = 1024  # Of the pods last deleted, and of those that the runtime last named.
log = logging.getLogger(__name__)


class Known(NamedTuple):
    """By UID. Only if it is `complete` does a missing pod mean anything."""

    claims: Mapping[str, Claim]
    documents: Mapping[str, Json]
    complete: bool
    owners: Mapping[str, Pod] = EMPTY  # Whose each UID is, where more than an annotation says so.


class _Object(NamedTuple):
    claim: Claim
    document: Json


class Follower(Watcher):
    """`known` is replaced whole, so any thread may read it."""

    def __init__(
        self, api: ApiClient, node: str, privileged: Collection[str], changed: Callable[[], None]
    ) -> None:
        super().__init__(api, "/api/v1/pods", {"fieldSelector": f"spec.nodeName={node}"})
        self.known = Known({}, {}, complete=False)
        self.contact: datetime | None = None
        self.tried = threading.Event()
        self._privileged, self._changed = privileged, changed
        self._objects: dict[str, _Object] = {}  # By their own UIDs, which no mirror pod goes by.
        self._deleted: deque[str] = deque(maxlen=REMEMBERED)
        self._named: dict[str, Pod] = {}
        self._changing = threading.Condition()

    def name(self, *pods: Pod) -> None:
        """The runtime has these, so no mirror pod of another name has any of their UIDs."""
        with self._changing:
            for pod in pods:
                self._named.pop(pod.uid, None)
                self._named[pod.uid] = pod
            while len(self._named) > REMEMBERED:
                del self._named[next(iter(self._named))]
            before = self.known.claims
            self._publish()
            is_news = any(self.known.claims.get(pod.uid) != before.get(pod.uid) for pod in pods)
        if is_news:
            self._changed()

    def fetch(self, pod: Pod, seconds: float, wait: bool = True) -> None:
        """Try for so long to learn of a pod that the runtime has heard of first.

        What comes while the caller waits is not announced as a change, as the caller knows of it.
        """
        waited = seconds if wait else 0
        answered, deadline = threading.Event(), time.monotonic() + waited

        def ask() -> None:
            path = f"/api/v1/namespaces/{quote(pod.namespace)}/pods/{quote(pod.name)}"
            with suppress(ClusterError):
                self._take_fetched(self._api.get(path, timeout=seconds), pod)
            with self._changing:
                answered.set()
                self._changing.notify_all()
            if time.monotonic() >= deadline:
                self._changed()

        self.name(pod)
        if not self._knows(pod):
            threading.Thread(target=ask, daemon=True).start()
            with self._changing:
                self._changing.wait_for(lambda: answered.is_set() or self._knows(pod), waited)

    def _knows(self, pod: Pod) -> bool:
        claim = self.known.claims.get(pod.uid)
        return bool(claim and is_same(claim.pod, pod))

    def _take_list(self, objects: Iterator[Json]) -> None:
        listed = sorted(filter(None, map(self._read, objects)), key=_age)
        with self._changing:
            self._objects = {_own(one.document): one for one in listed}
            self._publish(complete=True)
        self._changed()
        self.tried.set()

    def _take_change(self, one: Json, deleted: bool) -> None:
        read = None if deleted else self._read(one)
        with self._changing:
            if deleted:
                self._deleted.append(_own(one))
                self._objects.pop(_own(one), None)
            elif read:
                self._objects[_own(one)] = read
            self._publish()
        self._changed()

    def _take_fetched(self, document: Json, pod: Pod) -> None:
        """The watch may know better by now, and a namesake may be on another node."""
        if (read := self._read(document)) and is_same(read.claim.pod, pod):
            with self._changing:
                if _own(document) not in self._deleted:
                    self._objects.setdefault(_own(document), read)
                    self._publish()

    def _fail(self, problem: str, status: int) -> None:
        super()._fail(problem, status)
        self.tried.set()

    def _read(self, document: Json) -> _Object | None:
        try:
            document["metadata"].pop("managedFields", None)  # Most of its size.
            return _Object(read_claim(document, self._privileged), document)
        except Exception as error:  # One bad pod must not hide the others.
            log.warning("skipping a pod that cannot be read: %r", error)
            return None

    def _publish(self, complete: bool = False) -> None:
        """A UID goes to the pod whose own it is, else to the first beyond doubt, else the first.

        The runtime's name for a UID removes the doubt from a mirror pod, or else rules it out.
        """
        claims: dict[str, Claim] = {}
        documents = {}
        for own_uid, (claim, document) in self._objects.items():
            uid = claim.pod.uid
            if uid != own_uid and (named := self._named.get(uid)):
                if not is_same(claim.pod, named):
                    continue
                claim = claim._replace(doubtful=False)
            if uid == own_uid or uid not in claims or (claims[uid].doubtful and not claim.doubtful):
                claims[uid], documents[uid] = claim, document
        owners = self._named | {uid: one.pod for uid, one in claims.items() if not one.doubtful}
        self.known = Known(claims, documents, complete or self.known.complete, owners)
        self._changing.notify_all()

    def _heard(self) -> None:
        self.contact, self.problem = datetime.now(UTC), ""


def _own(document: Json) -> str:
    return str(document["metadata"]["uid"])


def _age(one: _Object) -> str:
    return str(one.document["metadata"].get("creationTimestamp"))
