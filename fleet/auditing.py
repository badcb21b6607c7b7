"""The separation audit of each log in turn. Tenants can share only within a node."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import Connection

from ..audit.separation import Separation, separation
from ..audit.verifying import Evidence
from ..store.errors import Damaged, NotFound
from . import logs, rota
from .logs import Scope
from .spans import Span, export, spans

Verdict = Literal["held", "unknown", "violated"]
RANKED: tuple[Verdict, ...] = ("held", "unknown", "violated")


class Audited(Struct):
    """An `incomplete` log is never held: its node may have done more than was collected."""

    node: str
    log_id: str
    part: int
    verdict: Verdict
    incomplete: bool
    audit: Separation


class FleetSeparation(Struct):
    """The worst verdict of any log. `unread` says why each of the others has none."""

    verdict: Verdict
    absent: Sequence[str]
    unread: Sequence[str]
    logs: Sequence[Audited]


def fleet_separation(
    connection: Connection, scope: Scope, a: str, b: str, **question: Any
) -> FleetSeparation:
    """Takes the options of `separation`. Each log is verified as it is read."""
    since, until = question.get("since"), question.get("until")
    # With `until`, the audit itself says whether a log that lags reaches that far.
    doubtful = ("flagged",) if until else ("flagged", "failing", "behind")
    states = {row.part: row.state for row in logs.listed(connection, scope)}
    incomplete = {part for part, state in states.items() if state in doubtful}
    alive = {part for part, state in states.items() if state not in ("ended", "unvisited")}
    sources = [] if scope.conditions() else rota.standing(connection)
    silent = [row.name for row in sources if row.part is None and row.due >= (since or row.due)]
    audited, unread = [], [f"{name}: nothing was ever collected" for name in silent]
    for span in _bearing_on(spans(connection, scope), alive, since, until):
        end, doubted = span.end, any(part.id in incomplete for part in span.parts)
        lines = (line for chunk in export(connection, span) for line in chunk.split(b"\n"))
        try:
            found = separation(Evidence(lines, key=end.key).stretch(), a, b, **question)
        except Damaged as error:  # One log must not hide what the others show.
            unread.append(f"{end.node}, part {end.id}: not sound: {error}")
            continue
        verdict = max(found.verdict, RANKED[doubted], key=RANKED.index)
        audited.append(Audited(end.node, end.log_id, end.id, verdict, doubted, found))
    if not (audited or unread):
        raise NotFound("no log that was collected reaches into that period")
    verdicts = [RANKED[bool(unread)], *(one.verdict for one in audited)]
    absent = [tenant for tenant in (a, b) if all(tenant in one.audit.absent for one in audited)]
    return FleetSeparation(max(verdicts, key=RANKED.index), absent, unread, audited)


def _bearing_on(
    found: list[Span], alive: set[int], since: datetime | None, until: datetime | None
) -> Iterator[Span]:
    """A span after a gap bears on the time of that gap too."""
    known: dict[str, datetime] = {}  # Up to when the earlier spans of each log run.
    for span in found:
        opening, end = span.parts[0], span.end
        reaches_back = known.get(end.log_id) if opening.first > 1 else opening.began
        known[end.log_id] = end.head.time
        before = since and end.head.time < since and end.id not in alive
        if not (before or (until and reaches_back and reaches_back > until)):
            yield span
