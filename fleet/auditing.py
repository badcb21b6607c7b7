"""The separation audit of each log in turn. Tenants can share only within a node."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import Connection

from ..audit.separation import Separation, absent_from_all, separation
from ..audit.verifying import Evidence
from ..store.errors import Damaged, NotFound
from ..store.times import check_period
from .doubts import Doubt, doubts, ended
from .logs import Scope
from .spans import Span, export, spans

Verdict = Literal["held", "unknown", "violated"]


class Audited(Struct):
    """An `incomplete` log is never held: one of the doubts is about it."""

    node: str
    log_id: str
    part: int
    verdict: Verdict
    incomplete: bool
    audit: Separation


class Ended(Struct):
    """A log that stops before the period does. It is `left_out` if it stops before it starts."""

    node: str
    log_id: str
    part: int
    known_until: datetime
    left_out: bool


class FleetSeparation(Struct):
    """The worst verdict of any log, and never held with a doubt. `unread` logs do not verify."""

    verdict: Verdict
    scope: str
    absent: Sequence[str]
    doubts: Sequence[Doubt]
    unread: Sequence[str]
    ended: Sequence[Ended]
    logs: Sequence[Audited]


def fleet_separation(
    connection: Connection, scope: Scope, a: str, b: str, **question: Any
) -> FleetSeparation:
    """Takes the options of `separation`. Each log is verified as it is read."""
    since, until = question.get("since"), question.pop("until", None)
    check_period(since, until)
    # Both sides of a branch are audited.
    found = [one for one in doubts(connection, scope, since, until) if one.cause != "branched"]
    doubted, over = {doubt.part for doubt in found}, ended(connection, scope)
    audited, unread, stopped = [], [], []
    for span in _spans(connection, scope, found):
        end = span.end
        if until and span.parts[0].began > until:
            continue
        if stops := end.id in over and not (until and until < end.signed):
            left_out = bool(since and end.signed < since)
            stopped.append(Ended(end.node, end.log_id, end.id, end.signed, left_out))
            if left_out:
                continue
        try:  # What follows the last head of a log that stops is for the doubts to tell.
            audit = _audit(connection, span, a, b, until=None if stops else until, **question)
        except Damaged as error:  # One log must not hide what the others show.
            unread.append(f"{end.node}, part {end.id}: not sound: {error}")
            continue
        incomplete = any(part.id in doubted for part in span.parts)
        verdict = _worst([audit.verdict], in_doubt=incomplete)
        audited.append(Audited(end.node, end.log_id, end.id, verdict, incomplete, audit))
    if not (audited or unread or found):
        raise NotFound("no log that was collected reaches into that period")
    absent = absent_from_all([one.audit for one in audited])
    verdict = _worst([one.verdict for one in audited], in_doubt=bool(unread or found or absent))
    return FleetSeparation(verdict, str(scope), absent, found, unread, stopped, audited)


def _spans(connection: Connection, scope: Scope, found: Sequence[Doubt]) -> list[Span]:
    try:
        return spans(connection, scope)
    except NotFound:
        if found:  # They say why there is none.
            return []
        raise


def _audit(connection: Connection, span: Span, a: str, b: str, **question: Any) -> Separation:
    lines = (line for chunk in export(connection, span) for line in chunk.split(b"\n"))
    stretch = Evidence(lines, key=span.end.key).stretch()
    stretch = stretch._replace(time=min(stretch.time, span.end.signed))
    audit = separation(stretch, a, b, among_others=True, **question)
    for gap in audit.gaps:
        if gap.cause == "unrecorded" and not gap.until:
            gap.cause = "uncollected"
        elif gap.cause == "unrecorded" and stretch.opening:
            gap.cause = "pruned"
    return audit


def _worst(verdicts: Sequence[Verdict], in_doubt: bool) -> Verdict:
    if "violated" in verdicts:
        return "violated"
    return "unknown" if in_doubt or "unknown" in verdicts else "held"
