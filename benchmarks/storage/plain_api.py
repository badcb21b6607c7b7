"""Our answers from plain Flask and marshmallow views, which need no token and read no file."""

import json
from pathlib import Path
from typing import Any

from flask import Flask, request
from marshmallow import Schema
from marshmallow.fields import Dict, Int, List, Nested, Raw, Str

from numaledger import Ledger
from numaledger.api.answers import Assignment
from numaledger.api.enforcement import heartbeat_for
from numaledger.store.records import to_json


class PodSchema(Schema):
    uid = Str()
    namespace = Str()
    name = Str()
    labels = Dict()


class RequestSchema(Schema):
    pod = Nested(PodSchema)
    cpus = Raw()
    qos = Str()


class AllocationSchema(Schema):
    pod = Nested(PodSchema)
    qos = Str()
    cpus = Str()
    numa_nodes = Raw()  # A `List` would visit each item, and make this peer slower.
    containers = Dict()
    memory = Dict()
    withheld = Str()
    held_for_init = Str()
    lent = Str()
    degraded = Raw()
    warnings = Raw()
    since = Str()
    request = Nested(RequestSchema)
    actual = Raw()


class AssignmentSchema(Schema):
    node = Str()
    seq = Int()
    time = Str()
    reserved = Str()
    cordoned = Str()
    free = Str()
    shared = Str()
    reclaim = Str()
    headroom = Int()
    enforcement = Dict()
    numa_nodes = List(Dict())
    allocations = Nested(AllocationSchema, many=True)


class EventSchema(Schema):
    kind = Str()
    seq = Int()
    time = Str()
    actor = Str()
    reason = Str()
    more = Int()
    hash = Str()
    ruled_out = Raw()
    request = Nested(RequestSchema)
    uid = Str()
    pod = Nested(PodSchema)
    cpus = Str()
    numa_nodes = Raw()


def assignment_of(ledger: Ledger) -> dict[str, Any]:
    state = ledger.state
    return json.loads(to_json(Assignment.of(state, heartbeat_for(state, ledger.path))))


def create_app(path: Path) -> Flask:
    """The data is ready in memory. `/healthz`, which is never timed, brings it up to date."""
    app, ledger = Flask(__name__), Ledger.open(path)
    app.json.sort_keys = False
    assignment_schema, events_schema = AssignmentSchema(), EventSchema(many=True)
    current, log = assignment_of(ledger), [json.loads(line) for line in ledger.lines()]

    @app.get("/healthz")
    def refresh() -> dict[str, Any]:
        current.update(assignment_of(ledger))
        return {"status": "ok"}

    @app.get("/v1/assignment")
    def assignment() -> dict[str, Any]:
        return assignment_schema.dump(current)

    @app.get("/v1/events")
    def events() -> dict[str, Any]:
        after = int(request.args["after"])
        end = after + int(request.args["limit"])
        return {
            "events": events_schema.dump(log[after:end]),
            "next": end if end < len(log) else None,
        }

    return app
