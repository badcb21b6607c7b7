"""Listing one kind of object and then watching it, again and again, with pauses after failures."""

import random
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

from .client import ApiClient, ClusterError, Json

WATCH_SECONDS = 20  # The server ends each watch after this long, which shows that it is there.
SILENCE_SECONDS = 25.0
MAX_PAUSE_SECONDS = 8.0
GONE = 410  # The watch fell too far behind, and a new list is all that it takes.


class Watcher(ABC):
    """`problem` says why it is not following now. With a `page_size` of 0, the server chooses."""

    def __init__(
        self, api: ApiClient, path: str, selector: Mapping[str, str], page_size: int = 0
    ) -> None:
        self.problem = "the API server has not answered yet"
        self._api, self._path, self._selector, self._page_size = api, path, selector, page_size
        self._version = ""

    def run(self, stop: threading.Event) -> None:
        pause = 0.25
        while not stop.is_set():
            try:
                self._take_list(self._list())
                while not stop.wait(0.05):
                    self._watch()
                    pause = 0.25
            except (ClusterError, LookupError, TypeError, AttributeError) as error:
                status = error.status if isinstance(error, ClusterError) else 0
                problem = f"cannot follow {self._path.rpartition('/')[2]}: {error}"
                self._fail(self.problem if status == GONE else problem, status)
            stop.wait(random.uniform(pause / 2, pause))
            pause = min(2 * pause, MAX_PAUSE_SECONDS)

    @abstractmethod
    def _take_list(self, objects: Iterator[Json]) -> None:
        """These are all that there are, unless going through them raises."""

    @abstractmethod
    def _take_change(self, one: Json, deleted: bool) -> None: ...

    def _heard(self) -> None:
        self.problem = ""

    def _fail(self, problem: str, status: int) -> None:
        self.problem = problem

    def _list(self) -> Iterator[Json]:
        query = {**self._selector, **({"limit": str(self._page_size)} if self._page_size else {})}
        while True:
            page = self._api.call("GET", self._path, query=query)
            yield from page["items"] or ()
            if not (token := page["metadata"].get("continue")):
                break
            query["continue"] = token
        self._version = page["metadata"]["resourceVersion"]
        self._heard()

    def _watch(self) -> None:
        for event in self._api.watch(
            self._path,
            timeout=SILENCE_SECONDS,
            resourceVersion=self._version,
            timeoutSeconds=WATCH_SECONDS,
            allowWatchBookmarks="true",
            **self._selector,
        ):
            self._heard()
            self._version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self._take_change(event["object"], event["type"] == "DELETED")
        self._heard()
