"""The extender as a running program: its watches, its chores, and two WSGI applications."""

import gc
import logging
import threading
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Gauge,
    Histogram,
    generate_latest,
)

from ..client import ApiClient, Json
from ..report_topology import MANAGED_BY
from ..reporting import REPORTS
from .extender import Extender
from .vetoes import Vetoes
from .view import STATUSES, View
from .watching import Watch

CHORE_SECONDS = 2.0
PATIENCE_SECONDS = 3.0  # For which a call waits for the first lists, and is then turned away.
STARTING_SECONDS = 120.0  # After which no call waits for them.
MAX_BODY_BYTES = 2**23
JSON = "application/json"
log = logging.getLogger(__name__)


class Service:
    def __init__(self, api: ApiClient) -> None:
        self._view = view = View()
        self._vetoes, self._metrics = Vetoes(api), CollectorRegistry()
        ours, bound = (
            {"labelSelector": f"{MANAGED_BY}=numaledger"},
            {"fieldSelector": "spec.nodeName!="},
        )
        self._reports = Watch(api, REPORTS, ours, "name", view.see_report, view.keep_reports)
        self._pods = Watch(api, "/api/v1/pods", bound, "uid", view.see_pod, view.keep_pods)
        extender = Extender(api, view, self._vetoes, self._metrics)
        self._verbs: dict[str, Callable[[Json], object]] = {
            f"/{verb.__name__}": verb
            for verb in (extender.filter, extender.prioritize, extender.preempt, extender.bind)
        }
        self._started = time.monotonic()
        named: dict[str, Any] = {"namespace": "numaledger_scheduler", "registry": self._metrics}
        self._seconds = Histogram("call_seconds", "Time to answer", ["verb"], **named)
        self._nodes = Gauge("nodes", "Nodes whose agents enforce", ["status"], **named)
        self._unreported = Gauge("unreported_pods", "Bound, and in no report", **named)
        holding = Gauge("vetoes_hold", "Whether the last trial veto held", **named)
        holding.set_function(lambda: not self._vetoes.problem)

    def start(self, stop: threading.Event) -> None:
        for job in (self._reports.run, self._follow_pods, self._do_chores):
            threading.Thread(target=job, args=[stop], daemon=True).start()

    def extend(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        """The verbs, and all that `status` serves. Whoever reaches this can bind any pod."""
        path = environ["PATH_INFO"]
        if path not in self._verbs or environ["REQUEST_METHOD"] != "POST":
            return self.status(environ, start)
        if environ.get("CONTENT_TYPE") != JSON:  # A web page can post other types to loopback.
            return _answer(start, 415, f"send {JSON}")
        starting = time.monotonic() - self._started < STARTING_SECONDS
        if not self._pods.listed.wait(PATIENCE_SECONDS * starting):
            return _answer(start, 503, self._problem())
        with self._seconds.labels(path[1:]).time():
            try:
                arguments = msgspec.json.decode(environ["wsgi.input"].read(MAX_BODY_BYTES))
                answer = msgspec.json.encode(self._verbs[path](arguments))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                log.warning("cannot answer %s: %r", path, error)  # kube-scheduler drops the body.
                return _answer(start, 400, repr(error))
        return _answer(start, 200, answer, JSON)

    def status(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        """Probes and metrics, which name no pod and no node."""
        path = environ["PATH_INFO"]
        if path == "/metrics":
            census = self._view.census()
            self._unreported.set(census["unreported"])
            for status in STATUSES:
                self._nodes.labels(status).set(census[status])
            return _answer(start, 200, generate_latest(self._metrics), CONTENT_TYPE_LATEST)
        if path == "/readyz" and (problem := self._problem() or self._vetoes.problem):
            return _answer(start, 503, problem)
        if path == "/startupz" and not self._pods.listed.is_set():
            return _answer(start, 503, self._problem())
        known = path in ("/healthz", "/readyz", "/startupz")
        return _answer(start, 200, "ok") if known else _answer(start, 404, "not found")

    def _problem(self) -> str:
        return self._reports.problem or self._pods.problem

    def _follow_pods(self, stop: threading.Event) -> None:
        """After the reports, so that only the few pods that those lack are translated."""
        self._reports.listed.wait()
        self._pods.run(stop)

    def _do_chores(self, stop: threading.Event) -> None:
        while not stop.wait(CHORE_SECONDS):
            self._view.expire()
            self._vetoes.sweep()
            # States hold no cycles, and a full collection over all of them would stall a call.
            gc.collect()
            gc.freeze()


def _answer(
    start: StartResponse, status: int, body: str | bytes, kind: str = "text/plain; charset=utf-8"
) -> list[bytes]:
    start(f"{status} {HTTPStatus(status).phrase}", [("Content-Type", kind)])
    return [body if isinstance(body, bytes) else f"{body}\n".encode()]
