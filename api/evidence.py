"""Views for auditors."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from flask import Response

from ..audit import export, signed_head
from ..audit.heads import Head
from ..audit.separation import Separation, separation
from ..audit.stretch import stretch_of
from ..audit.tables import MEDIA_TYPES, converted
from ..audit.usage import CpuHours, usage
from ..kube.heartbeat import last_heartbeat
from ..store.errors import Busy, Invalid
from .access import needs
from .openapi import answers
from .parsing import Blueprint
from .schemas import ExportQuery, NoQuery, SeparationQuery, UsageQuery
from .web import answer, capped, node

evidence = Blueprint("evidence", __name__, url_prefix="/v1", description="For auditors")
FILE = {"description": "A file", "content": {kind: {} for kind in MEDIA_TYPES.values()}}


@evidence.get("/export")
@evidence.query(ExportQuery)
@evidence.doc(responses={200: FILE})
@needs("auditor")
def export_log(format: str = "jsonl", after: int | None = None, **query: Any) -> Response:
    """The history, streamed. Unfiltered JSON Lines is what `numaledger verify` checks"""
    if after is not None and query.setdefault("since", after + 1) != after + 1:
        raise Invalid("give either after or since")
    chunks = export(node().ledger, heard=_heard(), **query)
    if format != "jsonl":
        chunks = converted(chunks, format)[1]
    name = "numaledger-partial" if query.keys() - {"since", "until"} else "numaledger"
    disposition = {"Content-Disposition": f'attachment; filename="{name}.{format}"'}
    response = Response(chunks, 200, disposition, content_type=MEDIA_TYPES[format])
    return capped(node().exporters, "exports", response)


@evidence.get("/head")
@evidence.query(NoQuery)
@answers(Head)
@needs("auditor")
def head() -> Response:
    """Where the log stands, signed, with the public key: to keep off the node"""
    return answer(signed_head(node().ledger, _heard()))


@evidence.get("/audit/separation")
@evidence.query(SeparationQuery)
@answers(Separation)
@needs("auditor")
def audit_separation(**question: Any) -> Response:
    """Whether two tenants ever shared a CPU, a core, an L3 cache or a NUMA node"""
    with _long_read():
        if until := question.get("until"):
            node().ledger.lines(until=until, limit=0)  # A time before a prune is a 410.
        stretch = stretch_of(node().ledger, question.get("since"), heard=_heard())
        return answer(separation(stretch, **question))


@evidence.get("/audit/usage")
@evidence.query(UsageQuery)
@answers(CpuHours)
@needs("auditor")
def audit_usage(label: str | None = None, **period: Any) -> Response:
    """Dedicated CPU-hours, by namespace or by a label"""
    with _long_read():
        return answer(usage(stretch_of(node().ledger, **period), label, **period))


def _heard() -> datetime | None:
    """When the agent last had nothing left to record. Ask before reading the log."""
    beat = last_heartbeat(node().ledger.path)
    return (beat.unrecorded_since or beat.time) if beat else None


@contextmanager
def _long_read() -> Iterator[None]:
    if not node().exporters.acquire(blocking=False):
        raise Busy("this server has as many exports and audits running as it allows; try again")
    try:
        yield
    finally:
        node().exporters.release()
