"""Decided is not applied: what the node's agent says that the kernel really has."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ..kube.heartbeat import Heartbeat, last_heartbeat
from ..store.cpuset import CpuSet
from ..store.decisions import Mode
from ..store.state import State

Status = Literal["applied", "pending", "drifted", "unknown"]


class Enforcement(Struct):
    """`mode` is empty with no agent. For a past moment, `alive` is null: the log has `watched`."""

    mode: Mode
    watched: bool
    alive: bool | None = None
    api_contact_age_seconds: float | None = None
    problems: Sequence[str] = ()

    @staticmethod
    def of(state: State, heartbeat: Heartbeat | None) -> "Enforcement":
        mode, watched = state.config.mode, state.watched
        if not heartbeat:
            return Enforcement(mode, watched)
        contact = heartbeat.contact
        age = round((datetime.now(UTC) - contact).total_seconds(), 1) if contact else None
        return Enforcement(mode, watched, heartbeat.alive, age, heartbeat.problems)


class Actual(Struct):
    """What a pod really has. `containers` holds the CPUs that each was last found on."""

    status: Status
    containers: Mapping[str, CpuSet | None]
    error: str = ""

    @staticmethod
    def of(state: State, uid: str, heartbeat: Heartbeat | None) -> "Actual | None":
        """Only a live agent's reading of a cgroup makes a pod `applied`."""
        if not state.config.mode:
            return None
        findings = {n: f for n, f in state.observed.get(uid, {}).items() if f.code != "degraded"}
        live = heartbeat.running.get(uid, {}) if heartbeat and heartbeat.alive else None
        found = {**{name: finding.cpus for name, finding in findings.items()}, **(live or {})}
        error = "; ".join(dict.fromkeys(finding.reason for finding in findings.values()))
        if findings:
            drifted = any(finding.code in ("drift", "unpinned") for finding in findings.values())
            return Actual("drifted" if drifted else "pending", found, error)
        if live is None:
            return Actual("unknown", found)
        applied = live and all(cpus == state.cpus_of(uid, name) for name, cpus in live.items())
        return Actual("applied" if applied else "pending", found)


def heartbeat_for(state: State, ledger: Path) -> Heartbeat | None:
    """None if the node has no agent. One that has left no heartbeat is not alive."""
    return (last_heartbeat(ledger) or Heartbeat(stopped=True)) if state.config.mode else None
