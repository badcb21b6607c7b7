"""Views for auditors."""

from datetime import datetime

from flask import Response

from ..audit import export
from .access import needs
from .schemas import ExportQuery
from .web import Blueprint, capped, node

evidence = Blueprint("evidence", __name__, url_prefix="/v1", description="For auditors")


@evidence.get("/export")
@evidence.arguments(ExportQuery, location="query", as_kwargs=True)
@evidence.doc(responses={200: {"description": "JSON Lines", "content": {"application/jsonl": {}}}})
@needs("auditor")
def export_log(format: str = "jsonl", until: int | datetime | None = None) -> Response:
    """The history, streamed as a file that `numaledger verify` checks"""
    disposition = {"Content-Disposition": f'attachment; filename="numaledger.{format}"'}
    chunks = export(node().ledger, until)
    return capped(
        node().exporters, "exports", Response(chunks, 200, disposition, "application/jsonl")
    )
