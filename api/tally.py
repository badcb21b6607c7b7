"""What a server counts between scrapes. It needs no Prometheus library, which is slow to load."""

import threading
from bisect import bisect_left
from collections import Counter, defaultdict

from ..store.decisions import KINDS, Refuse
from ..store.ledger import Ledger

# The built-in refusals' series exist from the start, so that `increase` sees the first of each.
REFUSAL_CODES = (
    *("unknown_node", "insufficient_cpus", "insufficient_memory", "fragmented", "cores"),
    *("shared_pool", "affinity", "anti_affinity", "exclusive"),
)
LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, float("inf"))
Route = tuple[str, str, int]  # The method, the URL rule and the status.


class Decisions:
    """Counts come from the log, so they include what other processes wrote."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._counted, self._lock = ledger, ledger.seq, threading.Lock()
        self._kinds = Counter(dict.fromkeys(KINDS, 0))
        self._codes = Counter(dict.fromkeys(REFUSAL_CODES, 0))

    def counts(self) -> tuple[Counter[str], Counter[str]]:
        """The events by kind, and the refusals by code."""
        with self._lock:
            for event in self._ledger.events(after=max(self._counted, self._ledger.first - 1)):
                self._kinds[event.kind] += 1
                if isinstance(event, Refuse):
                    self._codes[event.code] += 1
                self._counted = event.seq
            return self._kinds.copy(), self._codes.copy()


class Latencies:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rows: dict[Route, list[float]] = defaultdict(lambda: [0] * (len(LATENCY_BUCKETS) + 1))

    def add(self, route: Route, seconds: float) -> None:
        with self._lock:
            row = self._rows[route]
            row[bisect_left(LATENCY_BUCKETS, seconds)] += 1
            row[-1] += seconds

    def rows(self) -> dict[Route, list[float]]:
        """The calls in each bucket, and then their seconds in all."""
        with self._lock:
            return {route: row.copy() for route, row in self._rows.items()}
