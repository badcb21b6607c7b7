"""Making a refusal to bind hold.

When an `ignorable` extender answers bind with an error, kube-scheduler binds the pod itself. So
the pod and node are first put in a ConfigMap, by which an admission policy denies that binding.
An extender that is down writes none, and stops nothing.
"""

import logging
import time
from contextlib import suppress

from ..client import ApiClient, ClusterError, Json

VETOES = "/api/v1/namespaces/numaledger/configmaps/numaledger-vetoes"
POLICY = "numaledger-vetoes"
CONFIRM_SECONDS = 2.0  # Well within the time that kube-scheduler waits for an answer.
LAST_SECONDS = 30.0
SETTLED = (404, 409)  # As the answer to a binding: the pod has gone, or is bound already.
log = logging.getLogger(__name__)


class Vetoes:
    def __init__(self, api: ApiClient) -> None:
        self._api = api
        self._expiries: dict[str, float] = {}
        self._has_leftovers = True

    def cast(self, path: str, binding: Json, reason: str) -> bool:
        """Whether a dry run has shown that the API server now denies this binding."""
        uid, node = binding["metadata"]["uid"], binding["target"]["name"]
        deadline = time.monotonic() + CONFIRM_SECONDS
        self._expiries[uid] = deadline + LAST_SECONDS
        cause = f"the admission policy {POLICY} does not deny it"
        try:
            self._patch({uid: f"{node}: {reason}"})
            while time.monotonic() < deadline:
                if self._is_denied(path, binding):
                    return True
                time.sleep(0.02)
        except ClusterError as error:
            cause = str(error)
        log.warning("cannot veto the binding of pod %s to %s: %s", uid, node, cause)
        return False

    def lift(self, uid: str) -> None:
        """Once a pod is being scheduled anew, its last attempt is over."""
        if uid in self._expiries:
            with suppress(ClusterError):
                self._patch({uid: None})
                self._expiries.pop(uid, None)

    def expire(self) -> None:
        """Lift those of pods that did not come back, and at first those of an earlier run."""
        if self._has_leftovers:
            with suppress(ClusterError):
                found = self._api.get(VETOES).get("data") or {}
                self._expiries = dict.fromkeys(found, 0.0) | self._expiries
                self._has_leftovers = False
        for uid, expiry in self._expiries.copy().items():
            if expiry <= time.monotonic():
                self.lift(uid)

    def _is_denied(self, path: str, binding: Json) -> bool:
        try:
            self._api.call("POST", path, binding, query={"dryRun": "All"}, timeout=CONFIRM_SECONDS)
        except ClusterError as error:
            if error.status in SETTLED or f"ValidatingAdmissionPolicy '{POLICY}'" in str(error):
                return True
            raise
        return False

    def _patch(self, data: Json) -> None:
        self._api.call("PATCH", VETOES, {"data": data}, timeout=CONFIRM_SECONDS)
