"""The OpenAPI document: flask-smorest describes the inputs, and the answers' own types the rest."""

from collections.abc import Callable
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, TypeVar

import flask_smorest

from .answers import Problem
from .jsonschema import describe

View = TypeVar("View", bound=Callable[..., Any])
_shapes: list[type] = []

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


def document(api: flask_smorest.Api) -> dict[str, Any]:
    spec: dict[str, Any] = api.spec.to_dict()
    problem = {
        "description": "A problem, told apart by its `code`",
        "content": {"application/problem+json": {"schema": reference(Problem)}},
    }
    for path, operations in spec["paths"].items():
        for method in operations.keys() - {"parameters"}:
            operation = operations[method]
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = problem
            operation["security"] = [{"token": []}] if path.startswith("/v1/") else []
            if method != "get" and WRITE_HEADERS[0] not in operation.setdefault("parameters", []):
                operation["parameters"] += WRITE_HEADERS
    schemas = dict(spec["components"]["schemas"])
    for shape in _shapes:
        describe(shape, schemas)
    for unused in ("Error", "PaginationMetadata"):
        schemas.pop(unused, None)
    token = {"token": {"type": "http", "scheme": "bearer"}}
    info = {**spec["info"], "version": version("numaledger")}
    return {**spec, "info": info, "components": {"schemas": schemas, "securitySchemes": token}}
