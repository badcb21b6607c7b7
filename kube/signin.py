"""Asking Kubernetes whose token this is, and which role they have on this node."""

import logging
import re
import threading
import time
from collections.abc import Callable
from hashlib import sha256
from typing import Literal

from ..store.errors import Busy
from .client import ApiClient, ClusterError, Json

Role = Literal["operator", "auditor", "viewer"]
Caller = tuple[str, Role]

# Each role is a verb on `ledgers.numaledger`, where a ledger has its node's name. Greatest first.
VERBS: dict[Role, str] = {"operator": "operate", "auditor": "audit", "viewer": "view"}
# No token that numaledger makes has this form, so not even a revoked one leaves the node.
JWT = re.compile(r"eyJ[\w-]{1,2000}\.[\w-]{1,8000}\.[\w-]{1,2000}", re.ASCII)
REMEMBER_SECONDS = 10
MAX_REMEMBERED = 1024
MAX_REVIEWS_AT_ONCE = 16  # A silent API server must not hold all of the server's threads.
TIMEOUT_SECONDS = 5
UNCHECKED = (
    "the Kubernetes API server cannot check this token now; retry, or use one of numaledger's own"
)

log = logging.getLogger(__name__)


class SignIn:
    """Safe to share among threads."""

    def __init__(
        self, api: ApiClient, node: str, audience: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._api, self._node, self._audience, self._clock = api, node, audience, clock
        self._answers: dict[bytes, tuple[float, Caller | None]] = {}
        self._remembering = threading.Lock()
        self._reviews = threading.Semaphore(MAX_REVIEWS_AT_ONCE)
        self._failing = False

    def identify(self, token: str) -> Caller | None:
        """The user's name and greatest role. None if there is neither; `Busy` if it cannot tell."""
        if not JWT.fullmatch(token):
            return None
        key, now = sha256(token.encode()).digest(), self._clock()
        expiry, caller = self._answers.get(key, (now, None))
        if now < expiry:
            return caller
        if not self._reviews.acquire(blocking=False):
            raise Busy(UNCHECKED, "sign_in_unavailable")
        try:
            caller = self._review(token)
        except ClusterError as error:
            if not self._failing:
                log.warning("refusing Kubernetes tokens until they can be checked: %s", error)
            self._failing = True
            raise Busy(UNCHECKED, "sign_in_unavailable") from None
        finally:
            self._reviews.release()
        self._failing = False
        with self._remembering:
            self._answers.pop(key, None)
            self._answers[key] = now + REMEMBER_SECONDS, caller
            if len(self._answers) > MAX_REMEMBERED:
                del self._answers[next(iter(self._answers))]
        return caller

    def _review(self, token: str) -> Caller | None:
        spec = {"token": token, "audiences": [self._audience]}
        status = self._ask("authentication.k8s.io/v1/tokenreviews", spec)
        # An authenticator that ignores audiences names none, and its word is not enough.
        if not status.get("authenticated") or self._audience not in status.get("audiences", ()):
            return None
        user = status["user"]
        roles = (role for role, verb in VERBS.items() if self._may(user, verb))
        return (user["username"], role) if (role := next(roles, None)) else None

    def _may(self, user: Json, verb: str) -> bool:
        action = {"group": "numaledger", "resource": "ledgers", "name": self._node, "verb": verb}
        spec: Json = {key: user[key] for key in ("uid", "groups", "extra") if key in user}
        spec |= {"user": user["username"], "resourceAttributes": action}
        return (
            self._ask("authorization.k8s.io/v1/subjectaccessreviews", spec).get("allowed") is True
        )

    def _ask(self, review: str, spec: Json) -> Json:
        answer = self._api.call("POST", f"/apis/{review}", {"spec": spec}, timeout=TIMEOUT_SECONDS)
        return answer.get("status") or {}
