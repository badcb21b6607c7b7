"""The Flask application: its views, and the token that guards them."""

from collections.abc import Callable
from functools import cache

from flask import Flask, Response, g, request
from flask_smorest import Api
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import HTTPException, Unauthorized

from ..policies import place
from ..policies.admission import admitting
from ..store.calls import Policy
from ..store.errors import LedgerError
from ..store.ledger import Ledger
from . import openapi
from .allocations import allocations
from .answers import Health
from .balancing import balancing
from .problems import http_problem, ledger_problem, problem
from .reads import reads
from .web import Blueprint, Node, answer, node

OPEN_PATHS = {"/healthz", "/readyz", "/openapi.json"}
health = Blueprint("health", __name__, description="Probes, which need no token")


def create_app(
    ledger: Ledger, authenticate: Callable[[str], str | None], policy: Policy = place
) -> Flask:
    """`authenticate` gives the actor whom a bearer token stands for, or None."""
    app = Flask(__name__, static_folder=None)
    app.config.update(openapi.CONFIG)
    app.url_map.merge_slashes = False
    app.extensions["numaledger"] = Node(ledger, admitting(policy), authenticate)
    api = Api(app)
    for blueprint in (reads, allocations, balancing, health):
        api.register_blueprint(blueprint)
    document = cache(lambda: openapi.document(api))
    app.add_url_rule("/openapi.json", "openapi", lambda: answer(document()))
    app.before_request(_require_token)
    app.register_error_handler(LedgerError, ledger_problem)
    app.register_error_handler(HTTPException, http_problem)
    return app


def _require_token() -> None:
    """Every path is closed unless it is listed as open, so a new view cannot be forgotten."""
    if request.path not in OPEN_PATHS:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        g.actor = node().authenticate(token.strip()) if scheme.lower() == "bearer" else None
        if not g.actor:
            raise Unauthorized(
                "send a valid token, as `Authorization: Bearer TOKEN`",
                www_authenticate=WWWAuthenticate("bearer"),
            )


@health.get("/healthz")
@openapi.answers(Health)
def alive() -> Response:
    """The server is running"""
    return answer(Health("ok"))


@health.get("/readyz")
@openapi.answers(Health)
def ready() -> Response:
    """The ledger can be read"""
    try:
        node().ledger.state  # noqa: B018
    except LedgerError as error:
        return problem(
            503, error.code, "the ledger cannot be read; any call under /v1 says why", {}
        )
    return answer(Health("ok"))
