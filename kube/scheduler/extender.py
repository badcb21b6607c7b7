"""kube-scheduler's four verbs, in the words of k8s.io/kube-scheduler/extender/v1."""

import time
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from prometheus_client import CollectorRegistry, Counter

from ...store.errors import Invalid
from ..client import ApiClient, ClusterError, Json
from .nodes import Newcomer, Outlook, vacated
from .verdicts import Verdict, judge, may_be_refused
from .vetoes import SETTLED, Vetoes
from .view import View

CALL_SECONDS = 2.0
SECOND_LOOK_SECONDS = 0.025
PODS_REMEMBERED = 1024
VICTIMS = "NodeNameToMetaVictims"


class Judged(NamedTuple):
    """The verdicts on a pod, each with the outlook that it was reached on."""

    pod: Json
    newcomer: Newcomer
    verdicts: Mapping[str, tuple[Outlook | None, Verdict]]


class Extender:
    def __init__(
        self, api: ApiClient, view: View, vetoes: Vetoes, metrics: CollectorRegistry
    ) -> None:
        self._api, self._view, self._vetoes = api, view, vetoes
        self._filtered: Judged | None = None  # For prioritize, which comes next.
        self._passed: OrderedDict[str, Newcomer] = OrderedDict()  # By UID, for bind.
        self._binds = Counter(
            "numaledger_scheduler_binds", "Calls to bind", ["outcome"], registry=metrics
        )

    def filter(self, arguments: Json) -> Json:
        """The nodes that would start the pod, and why each of the others would not.

        Those are marked unresolvable, so that kube-scheduler does not look for victims there: it
        picks victims by its own filters, which such a node has already passed.
        """
        pod, names, start = arguments["Pod"], _names(arguments), time.monotonic()
        self._filtered = judged = Judged(pod, Newcomer(pod), {})
        self._vetoes.lift(judged.newcomer.pod.uid)
        if may_be_refused(judged.newcomer):
            judged = self._updated(judged, names)
            # The end of a pod wakes those that wait, and kube-scheduler may hear of it first.
            if all(verdict.refusal for _, verdict in judged.verdicts.values()):
                time.sleep(max(0, start + SECOND_LOOK_SECONDS - time.monotonic()))
                judged = self._updated(judged, names)
            self._filtered = judged
        refusals = {name: one.refusal for name, (_, one) in judged.verdicts.items() if one.refusal}
        passed = [name for name in names if name not in refusals]
        if passed:
            self._passed[judged.newcomer.pod.uid] = judged.newcomer
            if len(self._passed) > PODS_REMEMBERED:
                self._passed.popitem(last=False)
        return {"NodeNames": passed, "FailedAndUnresolvableNodes": refusals}

    def prioritize(self, arguments: Json) -> list[Json]:
        pod, judged = arguments["Pod"], self._filtered
        if not judged or judged.pod != pod:
            judged = Judged(pod, Newcomer(pod), {})
        verdicts = self._updated(judged, _names(arguments)).verdicts
        return [{"Host": name, "Score": verdict.score} for name, (_, verdict) in verdicts.items()]

    def preempt(self, arguments: Json) -> Json:
        """Spare the victims on nodes that would refuse the pod even without them."""
        newcomer, candidates = Newcomer(arguments["Pod"]), _given(arguments, VICTIMS)
        useful = {}
        for name, node in self._view.snapshot(candidates).items():
            victims = {pod["UID"] for pod in candidates[name].get("Pods") or ()}
            if not (node and judge(node, newcomer, vacated(node, victims)).refusal):
                useful[name] = candidates[name]
        return {VICTIMS: useful}

    def bind(self, arguments: Json) -> Json:
        try:
            outcome, error = self._bind(arguments)
        except ClusterError as failure:
            outcome, error = "failed", str(failure)
        self._binds.labels(outcome).inc()
        return {"Error": error}

    def _updated(self, judged: Judged, names: list[str]) -> Judged:
        """With a verdict on each of these nodes. Only those that changed are judged again."""
        verdicts = {}
        for name, node in self._view.snapshot(names).items():
            known = judged.verdicts.get(name)
            if not known or known[0] is not node:
                known = node, judge(node, judged.newcomer)
            verdicts[name] = known
        return judged._replace(verdicts=verdicts)

    def _bind(self, arguments: Json) -> tuple[str, str]:
        name, uid, node = arguments["PodName"], arguments["PodUID"], arguments["Node"]
        namespace = quote(arguments["PodNamespace"], safe="")
        path = f"/api/v1/namespaces/{namespace}/pods/{quote(name, safe='')}"
        binding = {"metadata": {"name": name, "uid": uid}, "target": {"kind": "Node", "name": node}}
        try:
            newcomer = self._passed.pop(uid, None) or self._fetched(path, uid)
            refusal = self._view.reserve(node, newcomer)
        except ClusterError as error:
            if error.status in SETTLED:
                raise
            refusal = f"numaledger: the pod could not be read, so it must be tried again: {error}"
        if refusal:
            held = self._vetoes.cast(f"{path}/binding", binding, refusal)
            return "vetoed" if held else "veto_failed", refusal
        try:
            self._vetoes.bind(f"{path}/binding", binding)
        except ClusterError as error:
            if error.status in (403, *SETTLED):  # Or else kube-scheduler's own try may succeed.
                self._view.cancel(node, uid)
            raise
        return "bound", ""

    def _fetched(self, path: str, uid: str) -> Newcomer:
        pod = self._api.get(path, timeout=CALL_SECONDS)
        if pod["metadata"]["uid"] != uid:
            raise ClusterError(f"the pod with UID {uid} has gone", 404)
        return Newcomer(pod)


def _names(arguments: Json) -> list[str]:
    return list(_given(arguments, "NodeNames"))


def _given(arguments: Json, field: str) -> Any:
    if (value := arguments.get(field)) is None:
        raise Invalid(f"there is no {field}; set nodeCacheCapable in the scheduler's configuration")
    return value
