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

from ..store.selectors import Pod
from .claims import Claim, is_same, read_claim
from .client import ApiClient, ClusterError, Json
from .watching import Watcher

log = logging.getLogger(__name__)


class Known(NamedTuple):
    """By UID. Only if it is `complete` does a missing pod mean anything."""

    claims: Mapping[str, Claim]
    documents: Mapping[str, Json]
    complete: bool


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
        self._deleted: deque[str] = deque(maxlen=256)
        self._changing = threading.Condition()

    def fetch(self, pod: Pod, seconds: float, wait: bool = True) -> None:
        """Try for so long to learn of a pod that the runtime has heard of first.

        What comes while the caller waits is not announced as a change, as the caller knows of it.
        """
        waited = seconds if wait else 0
        answered, deadline = threading.Event(), time.monotonic() + waited

        def ask() -> None:
            path = f"/api/v1/namespaces/{quote(pod.namespace)}/pods/{quote(pod.name)}"
            with suppress(ClusterError):
                self._put(self._api.get(path, timeout=seconds), running=pod)
            with self._changing:
                answered.set()
                self._changing.notify_all()
            if time.monotonic() >= deadline:
                self._changed()

        if not self._knows(pod):
            threading.Thread(target=ask, daemon=True).start()
            with self._changing:
                self._changing.wait_for(lambda: answered.is_set() or self._knows(pod), waited)

    def _knows(self, pod: Pod) -> bool:
        claim = self.known.claims.get(pod.uid)
        return bool(claim and is_same(claim.pod, pod))

    def _take_list(self, objects: Iterator[Json]) -> None:
        claims, documents = {}, {}
        for document in sorted(objects, key=_age):
            if (claim := self._read(document)) and not (claim.mirror and claim.pod.uid in claims):
                claims[claim.pod.uid], documents[claim.pod.uid] = claim, document
        with self._changing:
            self._publish(Known(claims, documents, complete=True))
        self._changed()
        self.tried.set()

    def _take_change(self, one: Json, deleted: bool) -> None:
        if deleted:
            self._remove(_own(one))
        else:
            self._put(one)
        self._changed()

    def _fail(self, problem: str, status: int) -> None:
        super()._fail(problem, status)
        self.tried.set()

    def _put(self, document: Json, running: Pod | None = None) -> None:
        """A mirror pod takes no UID that another object has, unless the runtime is `running` it."""
        if not (claim := self._read(document)):
            return
        with self._changing:
            (claims, documents, complete), uid = self.known, claim.pod.uid
            if running:
                counts = is_same(claim.pod, running) and not self._knows(running)
            else:
                counts = not claim.mirror or _own(documents.get(uid, document)) == _own(document)
            if counts and _own(document) not in self._deleted:
                self._publish(Known({**claims, uid: claim}, {**documents, uid: document}, complete))

    def _remove(self, own_uid: str) -> None:
        with self._changing:
            self._deleted.append(own_uid)
            claims, documents, complete = self.known
            kept = {uid: one for uid, one in documents.items() if _own(one) != own_uid}
            self._publish(Known({uid: claims[uid] for uid in kept}, kept, complete))

    def _read(self, document: Json) -> Claim | None:
        try:
            document["metadata"].pop("managedFields", None)  # Most of its size.
            return read_claim(document, self._privileged)
        except Exception as error:  # One bad pod must not hide the others.
            log.warning("skipping a pod that cannot be read: %r", error)
            return None

    def _publish(self, known: Known) -> None:
        self.known = known
        self._changing.notify_all()

    def _heard(self) -> None:
        self.contact, self.problem = datetime.now(UTC), ""


def _own(document: Json) -> str:
    return str(document["metadata"]["uid"])


def _age(document: Json) -> str:
    return str((document.get("metadata") or {}).get("creationTimestamp"))
