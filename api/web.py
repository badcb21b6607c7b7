"""What every view shares: the node that it serves, strict parsing, and quick answers."""

import json
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import flask_smorest
from flask import Request, Response, current_app, g, request
from marshmallow import RAISE, Schema, ValidationError
from webargs.flaskparser import FlaskParser
from werkzeug.exceptions import PreconditionFailed, RequestEntityTooLarge

from ..kube.heartbeat import Heartbeat
from ..store.calls import Call, Commit, Policy
from ..store.errors import Busy, Invalid, Stale
from ..store.ledger import Ledger
from ..store.records import to_json
from ..store.state import State
from .access import Authenticate
from .assignment import AssignmentEncoder
from .enforcement import heartbeat_for
from .tally import Decisions, Latencies

MAX_BODY_BYTES = 2**20
# Together they are fewer than the server's threads, so that some are always left for reads.
MAX_WRITERS, MAX_LISTENERS, MAX_EXPORTS = 32, 16, 2


class Node:
    """All that one application serves from."""

    def __init__(self, ledger: Ledger, place: Policy, authenticate: Authenticate) -> None:
        self.ledger, self.place, self.authenticate = ledger, place, authenticate
        self.decisions, self.latencies = Decisions(ledger), Latencies()
        self.assignment = AssignmentEncoder()
        self.writers = threading.Semaphore(MAX_WRITERS)
        self.listeners = threading.Semaphore(MAX_LISTENERS)
        self.exporters = threading.Semaphore(MAX_EXPORTS)


def node() -> Node:
    return cast(Node, current_app.extensions["numaledger"])


def heartbeat(state: State) -> Heartbeat | None:
    return heartbeat_for(state, node().ledger.path) if state.config.mode else None


def bearer_token() -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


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
        faults = "; ".join(_faults(messages, "")[:8])
        unknown = isinstance(messages, dict) and messages.keys() - schema.fields.keys() - {
            "_schema"
        }
        known = f" This call takes {', '.join(schema.fields) or 'none'}." if unknown else ""
        raise Invalid(faults + known)


class Blueprint(flask_smorest.Blueprint):  # type: ignore[misc]
    ARGUMENTS_PARSER = StrictParser()


def _faults(messages: Any, path: str) -> list[str]:
    if not isinstance(messages, dict):
        return [
            f"{path.lstrip('.').removesuffix('_schema') or 'body'}: {text}" for text in messages
        ]
    return [f for key, inner in messages.items() for f in _faults(inner, f"{path}.{key!s:.60}")]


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


def decide(
    policy: Policy, *arguments: object, dry_run: bool, expect_seq: int | None = None
) -> Commit:
    """Write as the caller, under the call's `Idempotency-Key` and `If-Match`."""
    key = request.headers.get("Idempotency-Key")
    Call(g.identity.actor, idempotency_key=key).checked()  # Bad input comes before a stale tag.
    here, matching = node(), _seq_to_match()
    if not here.writers.acquire(timeout=0.25):
        raise Busy("too many writes are waiting, so nothing was written; try again")
    try:
        return here.ledger.decide(
            policy,
            *arguments,
            actor=g.identity.actor,
            dry_run=dry_run,
            expect_seq=min((s for s in (expect_seq, matching) if s is not None), default=None),
            idempotency_key=key,
        )
    except Stale as error:
        if matching is None:
            raise
        raise PreconditionFailed(str(error)) from error
    finally:
        here.writers.release()


def _seq_to_match() -> int | None:
    if "If-Match" not in request.headers or request.if_match.star_tag:
        return None
    for tag in filter(None, request.if_match):
        seq = tag.partition("-")[0]
        known = seq.isdecimal() and len(seq) < 19 and 1 <= int(seq) <= node().ledger.state.seq
        if known and etag(node().ledger.state_at(int(seq))) == tag.partition("+")[0]:
            return int(seq)
    raise PreconditionFailed("If-Match holds no ETag of this ledger")


def etag(state: State) -> str:
    return f"{state.seq}-{state.head[:16]}"


def answer(body: object, status: int = 200, kind: str = "application/json") -> Response:
    """Passed through as a list, which the server sends whole instead of streaming it."""
    data = body if isinstance(body, bytes) else to_json(body)
    return Response(data, status, content_type=kind, direct_passthrough=True)


def tagged(
    state: State, body: Callable[[State], object], beat: Heartbeat | None = None
) -> Response:
    """An answer about one state and heartbeat, or 304 if the caller has it already."""
    tag = etag(state) + (f"+{beat.time.timestamp():.3f}-{beat.alive:d}" if beat else "")
    unchanged = "If-None-Match" in request.headers and request.if_none_match.contains_weak(tag)
    response = Response(status=304) if unchanged else answer(body(state))
    response.headers["ETag"] = f'"{tag}"'
    return response


def capped(slots: threading.Semaphore, what: str, response: Response) -> Response:
    """A streamed answer holds a thread for as long as it runs, so it needs a free slot."""
    if not slots.acquire(blocking=False):
        raise Busy(f"this server has as many {what} open as it allows; try again")
    response.call_on_close(slots.release)
    return response
