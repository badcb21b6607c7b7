"""Making a refusal to bind hold.

When an `ignorable` extender answers bind with an error, kube-scheduler binds the pod itself. So
the pod and node are first put in a VetoSet, by which an admission policy denies that binding.
An extender that is down writes none, and stops nothing.
"""

import logging
import time
from contextlib import suppress

from ..client import ApiClient, ClusterError, Json

API_VERSION, POLICY = "scheduler.numaledger/v1", "numaledger-vetoes"
VETO_SETS = f"/apis/{API_VERSION}/vetosets"
VETOES = f"{VETO_SETS}/{POLICY}"
CONFIRM_SECONDS = 2.0  # Well within the time that kube-scheduler waits for an answer.
LAST_SECONDS, SWEEP_SECONDS = 30, 10
SETTLED = (404, 409)  # As the answer to a binding: the pod has gone, or is bound already.
TRIAL = "trial"  # The name, UID and node of a pod that does not exist, and is always vetoed.
NOT_DENIED = f"the admission policy {POLICY} does not deny a vetoed binding"
log = logging.getLogger(__name__)


class Vetoes:
    """`problem` says why vetoes did not hold at the last sweep, if they did not."""

    def __init__(self, api: ApiClient) -> None:
        self.problem = "vetoes have not been tried yet"
        self._api, self._sweep_due = api, 0.0
        self._own: dict[str, int] = {}

    def cast(self, path: str, binding: Json, reason: str) -> bool:
        """Whether a dry run has shown that the API server now denies this binding."""
        uid, node = binding["metadata"]["uid"], binding["target"]["name"]
        deadline, cause = time.monotonic() + CONFIRM_SECONDS, NOT_DENIED
        self._own[uid] = until = int(time.time()) + LAST_SECONDS
        try:
            self._patch({uid: {"node": node, "reason": reason, "until": until}})
            while time.monotonic() < deadline:
                if self._is_denied(path, binding, settled=True):
                    return True
                time.sleep(0.02)
        except ClusterError as error:
            cause = str(error)
        log.warning("cannot veto the binding of pod %s to %s: %s", uid, node, cause)
        self._sweep_due = 0
        return False

    def lift(self, uid: str) -> None:
        """Once a pod is being scheduled anew, its last attempt is over."""
        if self._own.pop(uid, None):
            with suppress(ClusterError):
                self._patch({uid: None})

    def bind(self, path: str, binding: Json) -> None:
        """Make a binding that has been approved, whoever has left a veto in its way."""
        deadline = time.monotonic() + CONFIRM_SECONDS
        while True:
            try:
                self._api.call("POST", path, binding, timeout=CONFIRM_SECONDS)
                return
            except ClusterError as error:
                if not _is_veto(error) or time.monotonic() >= deadline:
                    raise
            with suppress(ClusterError):
                self._patch({binding["metadata"]["uid"]: None})
            time.sleep(0.05)

    def sweep(self) -> None:
        """When it is due, lift every extender's old vetoes, and try whether vetoes hold."""
        if time.monotonic() < self._sweep_due:
            return
        binding = {"metadata": {"name": TRIAL, "uid": TRIAL}, "target": {"name": TRIAL}}
        path = f"/api/v1/namespaces/numaledger/pods/{TRIAL}/binding"
        try:
            self._tidy()
            cause = "" if self._is_denied(path, binding, settled=False) else NOT_DENIED
        except ClusterError as error:
            cause = str(error)
        problem = cause and f"refusals to bind do not hold, so check deploy/scheduler: {cause}"
        if problem != self.problem:
            log.log(logging.WARNING if problem else logging.INFO, "%s", problem or "vetoes hold")
        self.problem, self._sweep_due = problem, 0 if problem else time.monotonic() + SWEEP_SECONDS

    def _tidy(self) -> None:
        now, trial = time.time(), {TRIAL: {"node": TRIAL, "reason": "a trial"}}
        for uid, until in self._own.copy().items():
            if until < now:
                self._own.pop(uid, None)
        try:
            stored = self._api.get(VETOES, timeout=CONFIRM_SECONDS)
            found = stored.get("vetoes", {})
            old = {uid: None for uid, veto in found.items() if veto["until"] < now}
            if old.keys() != {TRIAL}:  # The version spares any that was cast again meanwhile.
                self._patch(old | trial, resourceVersion=stored["metadata"]["resourceVersion"])
        except ClusterError as error:
            if error.status == 404:
                new = {"apiVersion": API_VERSION, "kind": "VetoSet", "metadata": {"name": POLICY}}
                self._api.call("POST", VETO_SETS, new | {"vetoes": trial}, timeout=CONFIRM_SECONDS)
            elif error.status != 409:
                raise

    def _is_denied(self, path: str, binding: Json, settled: bool) -> bool:
        """In a dry run. `settled` is the answer if there is no such pod to bind."""
        try:
            self._api.call("POST", path, binding, query={"dryRun": "All"}, timeout=CONFIRM_SECONDS)
        except ClusterError as error:
            if _is_veto(error) or error.status in SETTLED:
                return _is_veto(error) or settled
            raise
        return False

    def _patch(self, vetoes: Json, **metadata: str) -> None:
        patch = {"metadata": metadata, "vetoes": vetoes}
        self._api.call("PATCH", VETOES, patch, timeout=CONFIRM_SECONDS)


def _is_veto(error: ClusterError) -> bool:
    return f"ValidatingAdmissionPolicy '{POLICY}'" in str(error)
