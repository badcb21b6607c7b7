"""Reading a call strictly: its token, its query and its body."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import flask_smorest
from flask import Request, request
from marshmallow import RAISE, Schema, ValidationError
from webargs.flaskparser import FlaskParser
from werkzeug.exceptions import RequestEntityTooLarge

from ..store.errors import Invalid
from .access import View

MAX_BODY_BYTES = 2**20
MOST_FAULTS_TOLD = 8


class StrictParser(FlaskParser):
    """Unknown and repeated parameters are errors, and a body is JSON whatever it is labelled."""

    DEFAULT_UNKNOWN_BY_LOCATION = {"query": RAISE, "json": RAISE}  # noqa: RUF012

    def use_args(self, argmap: Any, *arguments: Any, **options: Any) -> Any:
        """Given a class, webargs would build the schema again for every call."""
        schema = cache(argmap)
        return super().use_args(lambda _: schema(), *arguments, **options)

    def load_json(self, req: Request, schema: Schema) -> Any:
        return json_body() if raw_body() else {}

    def load_querystring(self, req: Request, schema: Schema) -> Any:
        query = {}
        for name, values in req.args.lists() if req.query_string else ():
            if len(values) > 1 and name != "kind":
                raise Invalid(f"{name}: given {len(values)} times")
            query[name] = ",".join(values)
        return query

    def handle_error(self, error: ValidationError, req: Request, schema: Schema, **_: Any) -> Any:
        (messages,) = cast(dict[str, Any], error.messages).values()
        detail = "; ".join(_faults(messages)[:MOST_FAULTS_TOLD])
        if isinstance(messages, dict) and messages.keys() - {*schema.fields, "_schema"}:
            detail += f". This call takes {', '.join(schema.fields) or 'none'}"
        raise Invalid(detail)


class Blueprint(flask_smorest.Blueprint):  # type: ignore[misc]
    """Its views get what a schema has read as keyword arguments."""

    ARGUMENTS_PARSER = StrictParser()

    def query(self, schema: type[Schema]) -> Callable[[View], View]:
        read: Callable[[View], View] = self.arguments(schema, location="query", as_kwargs=True)
        return read

    def body(self, schema: type[Schema], required: bool = True) -> Callable[[View], View]:
        read: Callable[[View], View] = self.arguments(schema, required=required, as_kwargs=True)
        return read


def _faults(messages: Any, path: str = "") -> list[str]:
    """marshmallow's nested messages, each after its place, as in `moves[0].pod`."""
    if not isinstance(messages, dict):
        place = path.removesuffix("._schema").removeprefix(".") or "body"
        return [f"{place}: {text.removesuffix('.')}" for text in messages]
    faults = []
    for key, inner in messages.items():
        faults += _faults(inner, f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key:.60}")
    return faults


def bearer_token() -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def seq_in(header: str) -> int | None:
    """The number in a header, unless it is none or too long to be a seq."""
    return int(header) if header.isdecimal() and len(header) < 19 else None


def raw_body() -> bytes:
    """Flask cuts a body of unstated length at its limit, so that is set one byte above ours."""
    request.max_content_length = MAX_BODY_BYTES + 1
    if len(body := request.get_data()) > MAX_BODY_BYTES:
        raise RequestEntityTooLarge
    return body


def json_body() -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            raise ValueError("an object has the same key twice")
        return fields

    body = raw_body()
    try:
        return json.loads(body, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"the body is not valid JSON: {error}") from None
