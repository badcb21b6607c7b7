"""Views that allocate, read, resize and release one pod's CPUs."""

from typing import Any
from urllib.parse import quote

from flask import Response, request

from ..pods import read_manifests, to_request
from ..policies import resize
from ..store.allocation import Allocation
from ..store.decisions import Event, Release
from ..store.errors import Invalid, NotFound, Unsafe
from ..store.request import Request
from ..store.state import State
from .answers import PodAllocation, Written
from .openapi import answers, reference
from .parsing import Blueprint, json_body, raw_body
from .schemas import DryRunQuery, NewSize, NoQuery, ReleaseQuery
from .web import answer, decide, heartbeat, node, tagged

allocations = Blueprint(
    "allocations",
    __name__,
    url_prefix="/v1/allocations",
    description="One pod's CPUs. A pod is named by its UID, or as namespace/name",
)

MANIFEST = {
    "type": "object",
    "description": "A Kubernetes Pod",
    "required": ["kind", "metadata", "spec"],
    "properties": {"kind": {"const": "Pod"}},
}
BODY = {"schema": {"anyOf": [reference(Request), MANIFEST]}}


@allocations.post("")
@allocations.query(DryRunQuery)
@answers(
    PodAllocation,
    200,
    201,
    requestBody={"required": True, "content": {"application/json": BODY, "application/yaml": BODY}},
)
def allocate(dry_run: bool) -> Response:
    """Place a request or a Pod: 201, 200 for a repeat or a dry run, or 409 for a refusal"""
    wanted = to_request(_the_document())
    commit = decide(node().place, wanted, dry_run=dry_run)
    response = answer(PodAllocation.of(commit.state, wanted.pod.uid, heartbeat(commit.state)))
    if commit.events and not dry_run:
        response.status_code = 201
        response.location = f"{request.path}/{quote(wanted.pod.uid, safe='')}"
    return response


@allocations.get("/<path:uid>")
@allocations.query(NoQuery)
@answers(PodAllocation, 200, 304)
def read(uid: str) -> Response:
    """A pod's allocation"""
    state = node().ledger.state
    held, beat = _held(state, uid), heartbeat(state)
    return tagged(state, lambda state: PodAllocation.of(state, held.pod.uid, beat), beat)


@allocations.patch("/<path:uid>")
@allocations.query(DryRunQuery)
@allocations.body(NewSize)
@answers(PodAllocation)
def change_size(uid: str, cpus: float, dry_run: bool) -> Response:
    """Resize a pod in place"""
    state = decide(_resize, uid, cpus, dry_run=dry_run).state
    return answer(PodAllocation.of(state, state.allocation(uid).pod.uid, heartbeat(state)))


@allocations.delete("/<path:uid>")
@allocations.query(ReleaseQuery)
@answers(Written)
def give_back(uid: str, reason: str, dry_run: bool) -> Response:
    """Release a pod: 409 while the node's agent sees it running"""
    commit = decide(_release, uid, reason, dry_run=dry_run)
    return answer(Written(commit.state.seq, dry_run, commit.events))


def _the_document() -> Any:
    """One JSON object needs no manifest reader. YAML does, and so does a list from `kubectl`."""
    if request.is_json:
        document = json_body()
        if not (isinstance(document, dict) and "items" in document):
            return document
    documents = read_manifests(raw_body())
    if len(documents) > 1:
        raise Invalid(f"the body holds {len(documents)} pods; send one in each call")
    return documents[0]


def _held(state: State, pod: str) -> Allocation:
    """A bare name will not do here: it could be the UID of an earlier pod, which is gone."""
    held = state.allocation(pod)
    if pod not in (held.pod.uid, str(held.pod)):
        raise NotFound(f"no pod has the UID {pod!r}; did you mean {held.pod}?", "unknown_pod")
    return held


def _resize(state: State, pod: str, cpus: float) -> list[Event]:
    return resize(state, _held(state, pod).pod.uid, cpus)


def _release(state: State, pod: str, reason: str) -> Release:
    held, beat = _held(state, pod), heartbeat(state)
    if beat and beat.alive and held.pod.uid in beat.running:
        raise Unsafe(
            f"{held.pod} is still running; delete the pod, and the agent will release it", "running"
        )
    return Release(held.pod.uid, reason=reason)
