"""Views for other programs that watch the server: health and metrics."""

from flask import Response

from ..store.errors import LedgerError
from .access import needs
from .answers import Health
from .openapi import answers
from .parsing import Blueprint
from .problems import problem
from .web import answer, node

probes = Blueprint("probes", __name__, description="Health and metrics")


@probes.get("/healthz")
@answers(Health)
@needs(None)
def alive() -> Response:
    """The server is running"""
    return answer(Health("ok"))


@probes.get("/readyz")
@answers(Health)
@needs(None)
def ready() -> Response:
    """The ledger can be read"""
    try:
        node().ledger.state  # noqa: B018
    except LedgerError as error:
        return problem(503, error.code, "the ledger cannot be read; any call in /v1 says why", {})
    return answer(Health("ok"))


@probes.get("/metrics")
@probes.doc(responses={200: {"description": "Prometheus text", "content": {"text/plain": {}}}})
def metrics() -> Response:
    """Metrics for Prometheus"""
    from .metrics import CONTENT_TYPE, Scrape

    return answer(Scrape(node()).text(), kind=CONTENT_TYPE)
