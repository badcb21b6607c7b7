"""Keeping the cluster's view of a node up to date: its report and its headroom."""

import logging
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime

from ..policies import place
from ..store.calls import Policy
from ..store.state import State
from .client import ApiClient, ClusterError, Json
from .report_headroom import advertised_by_others, headroom, status_patch
from .report_state import FORMAT, RENEW_SECONDS, RENEWED, STATE, TOO_LARGE, Settings, state_text
from .report_topology import API_VERSION, is_ours, merged, topology_report

REPORTS = f"/apis/{API_VERSION}/noderesourcetopologies"
RECHECK_SECONDS = 60  # For changes that others made, and for obstacles that an operator must lift.
RETRY_SECONDS = 2

log = logging.getLogger(__name__)


class Obstacle(Exception):
    """Trying again soon would not help."""


class Reporter:
    """For one thread. With `reclaim` off, it withdraws any headroom that an earlier run offered."""

    def __init__(
        self,
        api_client: ApiClient,
        node_name: str,
        reclaim: bool,
        clock: Callable[[], float] = time.monotonic,
        *,
        policy: Policy = place,
        privileged: Collection[str] = (),
    ) -> None:
        self._api, self._name, self._reclaim, self._clock = api_client, node_name, reclaim, clock
        self._settings = Settings(policy, reclaim, privileged)
        self._due = self._renewal_due = clock()
        self._renewed = self._text = ""
        self._node: Json = {}
        self._inputs: object = None
        self._sent: dict[str, object] = {}
        self._resting: set[str] = set()
        self._warned: dict[str, object] = {}

    def publish(self, state: State, pods: Mapping[str, Json]) -> None:
        """`pods` are all that are bound to the node, finished or not. It never raises."""
        listed = list(pods.values())
        inputs = (state.config.log_id, state.changed_seq, listed)
        if self._clock() >= self._due:
            self._due = self._clock() + RECHECK_SECONDS
            self._node, self._sent, self._resting = {}, {}, set()
            self._attempt("read the Node", self._read_node)
        elif inputs == self._inputs:
            return
        self._inputs = inputs
        if self._node:
            self._attempt("publish the topology", lambda: self._report(state, listed))
        if "uid" in self._node.get("metadata", ()):
            self._attempt("advertise headroom", lambda: self._advertise(state, listed))

    def _attempt(self, task: str, work: Callable[[], object]) -> None:
        """A task that fails rests until the next check, and warns once for each kind of failure."""
        if task in self._resting:
            return
        try:
            work()
            self._warned.pop(task, None)
        except Exception as error:
            self._resting.add(task)
            status = error.status if isinstance(error, ClusterError) else None
            if status not in (None, 403):
                self._due = min(self._due, self._clock() + RETRY_SECONDS)
            kind = str(error) if status is None else status
            if kind not in (409, self._warned.get(task)):
                self._warned[task] = kind
                log.warning("cannot %s: %s", task, error)

    def _read_node(self) -> Json:
        """A Node that does not exist is known by its name alone, which is enough for a report."""
        try:
            self._node = self._api.get(f"/api/v1/nodes/{self._name}")
        except ClusterError as error:
            if error.status == 404:
                self._node = {"metadata": {"name": self._name}}
            raise
        return self._node

    def _report(self, state: State, pods: Sequence[Json]) -> None:
        report, path = topology_report(state, pods, self._node), f"{REPORTS}/{self._name}"
        report["metadata"]["annotations"] |= self._for_the_scheduler(state)
        if report == self._sent.get("report"):
            return
        if stored := self._unless_missing("GET", path):
            if not is_ours(stored):
                raise Obstacle(
                    f"another reporter owns NodeResourceTopology {self._name}, so it is left "
                    "alone; to hand it over, stop that reporter and delete the object"
                )
            if (updated := merged(stored, report)) != stored:
                self._api.call("PUT", path, updated)
        elif not self._unless_missing("POST", REPORTS, report):
            raise Obstacle(
                f"the cluster has no NodeResourceTopology CRD that serves {API_VERSION}; "
                "install it if a scheduler should see NUMA nodes. Nothing else needs it"
            )
        self._sent["report"] = report

    def _for_the_scheduler(self, state: State) -> dict[str, str]:
        """The time tells an idle agent from a dead one, whose state is not to be relied on."""
        text = state_text(state, self._settings)
        if text == TOO_LARGE != self._text:
            log.warning(
                "this node's state is too large to publish, so the scheduler lets every pod onto "
                "it; look for pods with very many labels or required terms"
            )
        self._text = text
        if not text.startswith(FORMAT):
            return {STATE: text}
        if self._clock() >= self._renewal_due:
            self._renewal_due = self._clock() + RENEW_SECONDS
            self._renewed = datetime.now(UTC).isoformat(timespec="seconds")
        return {STATE: text, RENEWED: self._renewed}

    def _advertise(self, state: State, pods: Sequence[Json]) -> None:
        offers = headroom(state, pods, self._node) if self._reclaim else {}
        if offers == self._sent.get("offers"):
            return
        node = self._read_node() if offers else self._node
        taken = advertised_by_others(node) & offers.keys()
        if patch := status_patch(node, {} if taken else offers):
            self._node = self._api.call("PATCH", f"/api/v1/nodes/{self._name}/status", patch)
        if taken:
            raise Obstacle(f"another agent already offers {', '.join(sorted(taken))} on this Node")
        self._sent["offers"] = offers

    def _unless_missing(self, method: str, path: str, body: Json | None = None) -> Json | None:
        try:
            return self._api.call(method, path, body)
        except ClusterError as error:
            if error.status == 404:
                return None
            raise
