"""Following one kind of object in the whole cluster. Silence and failure change nothing."""

import logging
import random
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from ..client import ApiClient, ClusterError, Json

PAGE_SIZE = 100  # No call is answered while a page is being parsed.
WATCH_SECONDS, SILENCE_SECONDS = 20, 25.0
MAX_PAUSE_SECONDS = 8.0
NOT_FOUND, GONE = 404, 410
log = logging.getLogger(__name__)


@dataclass
class Watch:
    """`see` is told of each object and whether it has gone, and `keep` of each full list's keys."""

    api: ApiClient
    path: str
    selector: Mapping[str, str]
    key: Callable[[Json], str]
    see: Callable[[Json, bool], None]
    keep: Callable[[Collection[str]], None]
    listed: threading.Event = field(default_factory=threading.Event)
    problem: str = "the first list has not ended"

    def run(self, stop: threading.Event) -> None:
        pause = 0.25
        while not stop.is_set():
            try:
                version = self._list()
                while not stop.wait(0.05):
                    version, pause = self._watch(version), 0.25
            except (ClusterError, LookupError, TypeError) as error:
                self._fail(error, error.status if isinstance(error, ClusterError) else 0)
            stop.wait(random.uniform(pause / 2, pause))
            pause = min(2 * pause, MAX_PAUSE_SECONDS)

    def _fail(self, error: Exception, status: int) -> None:
        if status == GONE:
            return
        if status == NOT_FOUND:  # With no CRD there are no objects, which is an answer.
            self.keep(())
            self.listed.set()
        problem = f"cannot follow {self.path.rpartition('/')[2]}: {error}"
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem

    def _list(self) -> str:
        keys, query = set(), {**self.selector, "limit": PAGE_SIZE}
        while True:
            page = self.api.call("GET", self.path, query=query)
            for one in page["items"] or ():
                keys.add(self.key(one))
                self._see(one, deleted=False)
            if not (token := page["metadata"].get("continue")):
                break
            query["continue"] = token
        self.keep(keys)
        self.problem = ""
        self.listed.set()
        return str(page["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> str:
        for event in self.api.watch(
            self.path,
            timeout=SILENCE_SECONDS,
            resourceVersion=version,
            timeoutSeconds=WATCH_SECONDS,
            allowWatchBookmarks="true",
            **self.selector,
        ):
            version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self._see(event["object"], event["type"] == "DELETED")
        return version

    def _see(self, one: Json, deleted: bool) -> None:
        try:
            self.see(one, deleted)
        except Exception as error:  # One bad object must not hide the others.
            log.warning("skipping %s in %s: %r", one["metadata"].get("name"), self.path, error)
