"""Following one kind of object in the whole cluster. Silence and failure change nothing."""

import logging
import threading
from collections.abc import Callable, Collection, Iterator, Mapping

from ..client import ApiClient, Json
from ..watching import Watcher

PAGE_SIZE = 100  # No call is answered while a page is being parsed.
NOT_FOUND = 404
log = logging.getLogger(__name__)


class Watch(Watcher):
    """`see` is told of each object and whether it has gone, and `keep` of each full list's keys.

    `key` names a field of the metadata.
    """

    def __init__(
        self,
        api: ApiClient,
        path: str,
        selector: Mapping[str, str],
        key: str,
        see: Callable[[Json, bool], None],
        keep: Callable[[Collection[str]], None],
    ) -> None:
        super().__init__(api, path, selector, PAGE_SIZE)
        self._key, self._see, self._keep = key, see, keep
        self.listed = threading.Event()

    def _take_list(self, objects: Iterator[Json]) -> None:
        keys = set()
        for one in objects:
            keys.add(one["metadata"][self._key])
            self._take_change(one, deleted=False)
        self._keep(keys)
        self.listed.set()

    def _take_change(self, one: Json, deleted: bool) -> None:
        try:
            self._see(one, deleted)
        except Exception as error:  # One bad object must not hide the others.
            log.warning("skipping %s in %s: %r", one["metadata"].get("name"), self._path, error)

    def _fail(self, problem: str, status: int) -> None:
        if problem != self.problem:
            log.warning("%s", problem)
        super()._fail(problem, status)
        if status == NOT_FOUND:  # With no CRD there are no objects, which is an answer.
            self._take_list(iter(()))
