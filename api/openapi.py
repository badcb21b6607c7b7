"""The OpenAPI document: flask-smorest describes the inputs, and the answers' own types the rest."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import flask_smorest
from flask import Flask

from .access import View, role_for
from .answers import Problem
from .jsonschema import describe

_shapes: list[type] = []  # All that views refer to, noted as each is declared.

CONFIG = {"API_TITLE": "numaledger", "API_VERSION": "1", "OPENAPI_VERSION": "3.1.0"}
WRITE_HEADERS = [
    {
        "name": "Idempotency-Key",
        "in": "header",
        "description": "A retry with the same key gets the first answer, and writes nothing",
        "schema": {"type": "string", "minLength": 1, "maxLength": 255},
    },
    {
        "name": "If-Match",
        "in": "header",
        "description": "An ETag: write only if the node has not changed since",
        "schema": {"type": "string"},
    },
]


def reference(shape: type) -> dict[str, str]:
    _shapes.append(shape)
    return {"$ref": f"#/components/schemas/{shape.__name__}"}


def answers(shape: type, *statuses: int, **more: Any) -> Callable[[View], View]:
    """Document a view's answer. Every status but 304 carries a `shape`."""
    content = {"content": {"application/json": {"schema": reference(shape)}}}
    responses = {
        status: {"description": HTTPStatus(status).phrase, **(content if status != 304 else {})}
        for status in statuses or [200]
    }
    document: Callable[[View], View] = flask_smorest.Blueprint.doc(responses=responses, **more)
    return document


def document(blueprints: Iterable[flask_smorest.Blueprint]) -> dict[str, Any]:
    """Made with an application of its own, so that the one that serves need not wait for it."""
    app = Flask(__name__, static_folder=None)
    app.config.update(CONFIG)
    api = flask_smorest.Api(app)
    for blueprint in blueprints:
        api.register_blueprint(blueprint)
    spec: dict[str, Any] = deepcopy(api.spec.to_dict())
    routes = app.url_map.bind("")
    problem = {
        "description": "A problem, told apart by its `code`",
        "content": {"application/problem+json": {"schema": reference(Problem)}},
    }
    for path, operations in spec["paths"].items():
        for method in operations.keys() - {"parameters"}:
            operation = operations[method]
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = problem
            view = app.view_functions[routes.match(path, method.upper())[0]]
            role = role_for(view, method.upper())
            operation["security"] = [{"token": [role]}] if role else []
            if any(one["name"] == "dry_run" for one in operation.get("parameters", ())):
                operation["parameters"] = [*operation["parameters"], *WRITE_HEADERS]
    schemas = dict(spec["components"]["schemas"])
    for shape in _shapes:
        describe(shape, schemas)
    for unused in ("Error", "PaginationMetadata"):
        schemas.pop(unused, None)
    token = {"token": {"type": "http", "scheme": "bearer"}}
    info = {**spec["info"], "version": version("numaledger")}
    return {**spec, "info": info, "components": {"schemas": schemas, "securitySchemes": token}}
