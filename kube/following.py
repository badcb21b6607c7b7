"""This node's pods as the API server last told of them. Silence and failure change nothing."""

import logging
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

from ..store.selectors import Pod
from .claims import Claim, read_claim
from .client import ApiClient, ClusterError, Json

WATCH_SECONDS = 20  # The server ends each watch after this long, which shows that it is there.
SILENCE_SECONDS = 25.0
MAX_PAUSE_SECONDS = 8.0
GONE = 410
log = logging.getLogger(__name__)


class Known(NamedTuple):
    """By UID. Only if it is `complete` does a missing pod mean anything."""

    claims: Mapping[str, Claim]
    documents: Mapping[str, Json]
    complete: bool


class Follower:
    """`known` is replaced whole, so any thread may read it."""

    def __init__(
        self, api: ApiClient, node: str, privileged: Collection[str], changed: Callable[[], None]
    ) -> None:
        self.known = Known({}, {}, complete=False)
        self.contact: datetime | None = None
        self.problem = "the API server has not answered yet"
        self.tried = threading.Event()
        self._api, self._privileged, self._changed = api, privileged, changed
        self._selector = f"spec.nodeName={node}"
        self._deleted: deque[str] = deque(maxlen=256)
        self._changing = threading.Condition()

    def run(self, stop: threading.Event) -> None:
        pause = 0.25
        while not stop.is_set():
            try:
                version = self._list()
                while not stop.wait(0.05):
                    version, pause = self._watch(version), 0.25
            except (ClusterError, LookupError, TypeError, AttributeError) as error:
                if not (isinstance(error, ClusterError) and error.status == GONE):
                    self.problem = f"cannot follow pods: {error}"
            self.tried.set()
            stop.wait(random.uniform(pause / 2, pause))
            pause = min(2 * pause, MAX_PAUSE_SECONDS)

    def fetch(self, pod: Pod, seconds: float) -> None:
        """Try for so long to learn of a pod that the runtime has heard of first.

        What comes in time is not announced as a change, as the caller knows of it.
        """
        answered, deadline = threading.Event(), time.monotonic() + seconds

        def ask() -> None:
            path = f"/api/v1/namespaces/{quote(pod.namespace)}/pods/{quote(pod.name)}"
            with suppress(ClusterError):
                self._put(self._api.get(path, timeout=seconds), unless_known=True)
            with self._changing:
                answered.set()
                self._changing.notify_all()
            if time.monotonic() >= deadline:
                self._changed()

        if pod.uid not in self.known.claims:
            threading.Thread(target=ask, daemon=True).start()
            with self._changing:
                self._changing.wait_for(
                    lambda: answered.is_set() or pod.uid in self.known.claims, seconds
                )

    def _list(self) -> str:
        page = self._api.get("/api/v1/pods", fieldSelector=self._selector)
        listed = list(page["items"] or ())
        while token := page["metadata"].get("continue"):
            query = {"fieldSelector": self._selector, "continue": token}
            page = self._api.call("GET", "/api/v1/pods", query=query)
            listed += page["items"] or ()
        claims, documents = {}, {}
        for document in sorted(listed, key=_age):
            if (claim := self._read(document)) and claim.pod.uid not in claims:
                claims[claim.pod.uid], documents[claim.pod.uid] = claim, document
        with self._changing:
            self._heard()
            self._publish(Known(claims, documents, complete=True))
        self._changed()
        self.tried.set()
        return str(page["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> str:
        for event in self._api.watch(
            "/api/v1/pods",
            timeout=SILENCE_SECONDS,
            fieldSelector=self._selector,
            resourceVersion=version,
            timeoutSeconds=WATCH_SECONDS,
            allowWatchBookmarks="true",
        ):
            self._heard()
            metadata = event["object"]["metadata"]
            version = metadata["resourceVersion"]
            if event["type"] == "DELETED":
                self._remove(metadata["uid"])
                self._changed()
            elif event["type"] != "BOOKMARK":
                self._put(event["object"])
                self._changed()
        self._heard()
        return version

    def _put(self, document: Json, unless_known: bool = False) -> None:
        if not (claim := self._read(document)):
            return
        with self._changing:
            (claims, documents, complete), uid = self.known, claim.pod.uid
            # Anyone can write a mirror annotation, so a UID stays with the object that had it.
            taken = uid in claims and (unless_known or _own(documents[uid]) != _own(document))
            if not taken and _own(document) not in self._deleted:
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
