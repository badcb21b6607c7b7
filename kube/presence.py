"""The agent's account of itself: when it watched the node, and what it sees now."""

import logging
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from ..store.decisions import Observe
from ..store.ledger import Ledger
from .heartbeat import Heartbeat, beat, last_heartbeat

log = logging.getLogger(__name__)


class Presence:
    """`lapse` is why the time since `sure` is not accounted for in the log."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._written, self._announced = ledger, Heartbeat(stopped=True), False
        self._problems: tuple[str, ...] = ()
        state, last = ledger.state, last_heartbeat(ledger.path)
        self.lapse = "no agent was running" if last or state.watched else ""
        self._sure = (last.unrecorded_since or last.time) if last else state.time

    def account(self, blind: str, sure: datetime | None) -> None:
        """Record that the node is watched, as of `sure`; or that it is not, because of `blind`."""
        watched, events = self._ledger.state.watched, []
        if lapse := self.lapse or (blind if watched else ""):
            events.append(Observe(code="downtime", since=self._sure, reason=lapse))
        if blind and watched:
            events.append(Observe(code="stopped", reason=blind))
        elif not blind and not (watched and self._announced):
            mode = self._ledger.state.config.mode
            events.append(Observe(code="started", reason=f"the agent is here to {mode}"))
        if events:
            self._ledger.append(*events)
        self.lapse, self._announced, self._sure = "", True, sure or datetime.now(UTC)

    def tell(self, heartbeat: Heartbeat) -> None:
        for problem in set(heartbeat.problems) - set(self._problems):
            log.warning("%s", problem)
        self._problems = heartbeat.problems
        heartbeat = replace(heartbeat, unrecorded_since=self._sure if self.lapse else None)
        with suppress(OSError):
            beat(self._ledger.path)
        if heartbeat != self._written:
            with suppress(OSError):  # A full disk is one of the problems already.
                beat(self._ledger.path, heartbeat)
                self._written = heartbeat

    def leave(self) -> None:
        self.tell(replace(self._written, stopped=True))
        if self._ledger.state.watched and not self.lapse:
            self._ledger.append(Observe(code="stopped", reason="the agent was asked to stop"))
