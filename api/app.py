"""The Flask application: its views, and what every call passes through."""

from collections.abc import Callable
from functools import cache
from time import perf_counter
from typing import Any

from flask import Flask, Response, current_app, g, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, HTTPException, Unauthorized

from ..policies import place
from ..policies.admission import admitting
from ..store.calls import Policy
from ..store.errors import LedgerError
from ..store.ledger import Ledger
from . import openapi
from .access import Authenticate, needs, role_for
from .allocations import allocations
from .balancing import balancing
from .dashboard import dashboard
from .evidence import evidence
from .identities import identities
from .parsing import bearer_token
from .probes import probes
from .problems import http_problem, ledger_problem
from .questions import questions
from .reads import reads
from .streams import streams
from .web import Node, answer, node

BLUEPRINTS = (reads, questions, streams, evidence, allocations, balancing, identities, probes)


class SyncFlask(Flask):
    def ensure_sync(self, func: Callable[..., Any]) -> Callable[..., Any]:
        """No view is a coroutine, so none need be inspected on every call."""
        return func


def create_app(ledger: Ledger, authenticate: Authenticate, policy: Policy = place) -> Flask:
    """`authenticate` says whom a bearer token stands for, if anyone."""
    app = SyncFlask(__name__, static_folder=None)
    app.url_map.merge_slashes = False
    app.extensions["numaledger"] = Node(ledger, admitting(policy), authenticate)
    for blueprint in (*BLUEPRINTS, dashboard):
        app.register_blueprint(blueprint)
    document = cache(lambda: openapi.document(BLUEPRINTS))
    app.add_url_rule("/openapi.json", "openapi", needs(None)(lambda: answer(document())))
    app.before_request(_admit)
    app.after_request(_finish)
    app.register_error_handler(LedgerError, ledger_problem)
    app.register_error_handler(HTTPException, http_problem)
    return app


def _admit() -> None:
    """A view is closed unless it is marked as open, so a new one cannot be forgotten."""
    g.started = perf_counter()
    if role := role_for(current_app.view_functions.get(request.endpoint or ""), request.method):
        g.identity = identity = node().authenticate(bearer_token())
        if not identity:
            raise Unauthorized(
                "send a valid token, as `Authorization: Bearer TOKEN`",
                www_authenticate=WWWAuthenticate("bearer"),
            )
        if not identity.may(role):
            raise Forbidden(f"this needs the {role} role, and {identity.actor} is {identity.role}")


def _finish(response: Response) -> Response:
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-store")
    if rule := request.url_rule:
        route = request.method, rule.rule, response.status_code
        node().latencies.add(route, perf_counter() - g.started)
    return response
