"""Views that say what happened. A pod is a UID, `namespace/name`, or a name that only it has."""

from typing import Any

from flask import Response

from ..audit.difference import Difference, difference
from ..audit.holders import Holders, holders
from ..audit.neighbours import Neighbours, neighbours
from ..audit.story import Story, story
from ..audit.why import Why, why
from ..store.errors import Invalid
from .openapi import answers
from .parsing import Blueprint
from .schemas import DifferenceQuery, HoldersQuery, NeighboursQuery, StoryQuery, WhyQuery
from .web import answer, node

questions = Blueprint("questions", __name__, url_prefix="/v1", description="What happened")


@questions.get("/story")
@questions.query(StoryQuery)
@answers(Story)
def pod_story(pod: str) -> Response:
    """All that happened to a pod, after it is gone too"""
    return answer(story(node().ledger, pod))


@questions.get("/neighbours")
@questions.query(NeighboursQuery)
@answers(Neighbours)
def pod_neighbours(pod: str, **moment: Any) -> Response:
    """Who shared a pod's CPUs, cores, L3 groups and NUMA nodes"""
    return answer(neighbours(node().ledger, pod, **moment))


@questions.get("/holders")
@questions.query(HoldersQuery)
@answers(Holders)
def cpu_holders(**query: Any) -> Response:
    """Who held a CPU over a period"""
    return answer(holders(node().ledger, **query))


@questions.get("/diff")
@questions.query(DifferenceQuery)
@answers(Difference)
def changes(**moments: Any) -> Response:
    """What changed between two moments"""
    return answer(difference(node().ledger, **moments))


@questions.get("/why")
@questions.query(WhyQuery)
@answers(Why)
def reasons(seq: int | None = None, pod: str | None = None, **moment: Any) -> Response:
    """Why an event, or a pod's placement, came out as it did"""
    if (seq is None) == (pod is None) or (moment and not pod):
        raise Invalid("give either seq, or pod with an optional at")
    return answer(why(node().ledger, pod or seq or 0, **moment))
