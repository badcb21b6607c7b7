"""Every node's outlook, kept up to date from its report and from the pods bound to it."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from math import inf

from ...pods import is_finished
from ..client import Json
from ..report_state import RENEWED, STATE, TOO_LARGE, read_state
from ..report_topology import pod_uid
from .nodes import Bound, Facts, Newcomer, Outlook, outlook
from .orders import safe_in_any_order
from .verdicts import judge

UNCONFIRMED_SECONDS = 30  # By then the watch has told of a binding, if it was made.
TOO_SOON = "must wait until the node has reported the pods that were just bound to it"
STATUSES = ("judged", "stale", "too_large", "unreadable")
log = logging.getLogger(__name__)


class View:
    """Writers take turns, and replace a node's outlook whole. Readers take no lock."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock, self._writing = clock, threading.RLock()
        self._facts: dict[str, Facts] = {}
        self._outlooks: dict[str, Outlook | None] = {}
        self._unjudged: dict[str, str] = {}  # The status of each node that should be, and is not.

    def snapshot(self, names: Iterable[str]) -> dict[str, Outlook | None]:
        """None for a node that is not to be judged."""
        now, find = self._clock(), self._outlooks.get
        return {
            name: node if (node := find(name)) and now < node.trusted_until else None
            for name in names
        }

    def census(self) -> Counter[str]:
        now, nodes = self._clock(), [node for node in self._outlooks.copy().values() if node]
        counts = Counter("judged" if now < node.trusted_until else "stale" for node in nodes)
        counts.update(self._unjudged.copy().values())
        counts["unreported"] = sum(len(node.claims) for node in nodes)
        return counts

    def reserve(self, name: str, newcomer: Newcomer) -> str:
        """Count a pod on a node from now on, or else say why it must not go there."""
        with self._writing:
            if newcomer.pod.uid in self._facts.get(name, Facts()).unreported:
                return ""
            if node := self.snapshot([name])[name]:
                if newcomer.pod.uid in node.state.allocations:
                    return ""
                if refusal := judge(node, newcomer).refusal:
                    return refusal
                if not safe_in_any_order(node, newcomer.claim_on(node.published)):
                    return f"numaledger: {newcomer.pod} {TOO_SOON}"
            self._count(name, Bound(newcomer, self._clock() + UNCONFIRMED_SECONDS))
            return ""

    def cancel(self, name: str, uid: str) -> None:
        """Undo `reserve`, unless the pod has been seen on the node."""
        self._drop([name], lambda one: one.newcomer.pod.uid == uid and one.expires < inf)

    def expire(self) -> None:
        now = self._clock()
        self._drop([*self._facts], lambda one: one.expires <= now)

    def keep_reports(self, names: Collection[str]) -> None:
        for name in {*self._facts, *self._unjudged}.difference(names):
            self.see_report({"metadata": {"name": name}}, deleted=True)

    def keep_pods(self, uids: Collection[str]) -> None:
        self._drop(
            [*self._facts], lambda one: one.expires == inf and one.newcomer.pod.uid not in uids
        )

    def see_report(self, report: Json, deleted: bool = False) -> None:
        name, annotations = report["metadata"]["name"], report["metadata"].get("annotations") or {}
        published, renewed, text = None, 0.0, "" if deleted else annotations.get(STATE, "")
        status, cause = "too_large" if text == TOO_LARGE else "", f"its state is {TOO_LARGE}"
        if text.partition(":")[0].isdecimal():
            try:
                renewed = datetime.fromisoformat(annotations.get(RENEWED, "")).timestamp()
                published = read_state(text)
            except ValueError as error:
                status, cause = "unreadable", str(error)
        if status and status != self._unjudged.get(name):
            log.warning("every pod passes on %s: %s", name, cause)
        with self._writing:
            if status:
                self._unjudged[name] = status
            else:
                self._unjudged.pop(name, None)
            facts = self._facts.get(name, Facts())
            held = published.state.allocations if published else {}
            unreported = {
                uid: one
                for uid, one in facts.unreported.items()
                if one.newcomer.reported_as not in held
            }
            self._put(name, Facts(published, renewed, unreported, facts.ended.intersection(held)))

    def see_pod(self, pod: Json, deleted: bool = False) -> None:
        """A pod that was deleted before it finished may still run, until its node says not.

        So may the pod that a finished mirror pod names, since anyone can write one.
        """
        name, uid = pod["spec"]["nodeName"], pod["metadata"]["uid"]
        waiting = (pod.get("status") or {}).get("phase", "Pending") == "Pending"
        with self._writing:
            facts = self._facts.get(name, Facts())
            if held := facts.published and facts.published.state.allocations.get(pod_uid(pod)):
                is_own = held.managed and held.pod.uid == uid
                if is_own and is_finished(pod) and uid not in facts.ended:
                    self._put(name, facts._replace(ended=facts.ended | {uid}))
            # If a node that has no report ever gets one, its running pods will be in it.
            elif (facts.published or waiting) and not (deleted or is_finished(pod)):
                self._count(name, Bound(Newcomer(pod)))
            else:
                self._drop([name], lambda one: one.newcomer.pod.uid == uid)

    def _count(self, name: str, bound: Bound) -> None:
        facts = self._facts.get(name, Facts())
        unreported = {**facts.unreported, bound.newcomer.pod.uid: bound}
        self._put(name, facts._replace(unreported=unreported))

    def _drop(self, names: Iterable[str], is_over: Callable[[Bound], bool]) -> None:
        with self._writing:
            for name in names:
                if (facts := self._facts.get(name)) and facts.unreported:
                    kept = {uid: one for uid, one in facts.unreported.items() if not is_over(one)}
                    if len(kept) < len(facts.unreported):
                        self._put(name, facts._replace(unreported=kept))

    def _put(self, name: str, facts: Facts) -> None:
        self._facts[name] = facts
        self._outlooks[name] = outlook(facts, self._outlooks.get(name), self._clock())
        if not (facts.published or facts.unreported):
            del self._facts[name], self._outlooks[name]
