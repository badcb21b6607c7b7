"""What the API takes, as marshmallow schemas. A request or a Pod is read by `pods` instead."""

from typing import Any, get_args

from marshmallow import Schema, ValidationError, fields, post_load, validate, validates_schema
from webargs.fields import DelimitedList

from ..audit.sharing import Level
from ..audit.tables import MEDIA_TYPES
from ..policies import Relocation
from ..policies.moves import MAX_MOVES
from ..store.cpuset import MAX_CPUS
from ..store.decisions import KINDS
from ..store.filters import MAX_SEQ
from ..store.request import CoreMode
from .access import ROLES
from .fields import (
    MAX_NODE,
    cpu_amount,
    cpu_list,
    ignored,
    moment,
    node_id,
    one_of,
    text,
    time,
    whole,
)
from .tokens import NAME

MAX_PAGE = 1000
POD = {"description": "A UID, namespace/name, or a name that only one pod has"}
TENANT = {"description": "Namespaces, or a label selector"}
GOAL_FIELDS = {
    "fit": {"pod", "request"},
    "consolidate": {"pod"},
    "isolate": {"pod"},
    "evacuate": {"cpus", "numa_node"},
    "undo": {"seq"},
}


class NoQuery(Schema):
    """Named so that a stray parameter is refused, not ignored."""


class AtQuery(Schema):
    at = moment()


class DryRunQuery(Schema):
    dry_run = fields.Boolean(load_default=False)


class ReleaseQuery(DryRunQuery):
    reason = text(load_default="released on request")


class FollowQuery(Schema):
    after = whole(0, MAX_SEQ, metadata={"description": "Start after this seq"})
    kind = DelimitedList(one_of(KINDS))
    pod = text(metadata={"description": "A UID, or namespace/name"})
    namespace = text()
    cpu = whole(0, MAX_CPUS - 1)
    numa = node_id()
    name = text(metadata={"description": "A pod's name, in any namespace"})
    actor = text()


class EventsQuery(FollowQuery):
    limit = whole(1, MAX_PAGE, load_default=100)
    order = one_of(["asc", "desc"])
    since = time()
    until = time(end=True)


class StoryQuery(Schema):
    pod = text(required=True, metadata={"example": "shop/checkout"})


class NeighboursQuery(StoryQuery, AtQuery):
    pass


class HoldersQuery(Schema):
    cpu = whole(0, MAX_CPUS - 1, required=True)
    since = moment()
    until = moment(end=True)


class DifferenceQuery(Schema):
    since = moment(required=True)
    until = moment(end=True)


class WhyQuery(AtQuery):
    seq = whole(1, MAX_SEQ)
    pod = text()


class ExportQuery(FollowQuery):
    format = one_of(MEDIA_TYPES)
    since = moment()
    until = moment(end=True)


class PeriodQuery(Schema):
    since = time()
    until = time(end=True)


class SeparationQuery(PeriodQuery):
    a = text(required=True, metadata=TENANT)
    b = text(required=True, metadata=TENANT)
    level = one_of(get_args(Level))
    decisions_only = fields.Boolean()


class UsageQuery(PeriodQuery):
    label = text()


class TokenWanted(Schema):
    name = fields.String(required=True, metadata={"pattern": f"^{NAME.pattern}$"})
    role = one_of(ROLES, required=True)


class NewSize(Schema):
    cpus = cpu_amount(required=True)


class Usage(Schema):
    usage = fields.Dict(
        text(),
        cpu_amount(),
        load_default=dict,
        metadata={"description": "The CPUs that pods are using, by UID"},
    )


class ManualMove(Schema):
    pod = text(required=True, metadata=POD)
    cpus = cpu_list()
    numa_node = node_id(strict=True)
    numa_nodes = fields.List(node_id(strict=True), validate=validate.Length(0, MAX_NODE + 1))
    cores = one_of(get_args(CoreMode))
    containers = fields.Dict(text(), cpu_list())
    memory = fields.Dict(node_id(), whole(0, 2**60, strict=True))
    name, previous = ignored(), ignored()

    @post_load
    def relocation(self, move: dict[str, Any], **_: object) -> Relocation:
        if "numa_nodes" in move:
            move["numa_nodes"] = tuple(sorted(set(move["numa_nodes"])))
        return Relocation(**{key: move[key] for key in Relocation.__struct_fields__ if key in move})


class Rebalance(Schema):
    moves = fields.List(
        fields.Nested(ManualMove), required=True, validate=validate.Length(0, MAX_MOVES)
    )
    reason = text(required=True)
    cordoned = cpu_list(load_default=None)
    expect_seq = whole(0, MAX_SEQ, strict=True, load_default=None)
    goal, summary, before, after = ignored(), ignored(), ignored(), ignored()
    warnings, blockers, touched = ignored(), ignored(), ignored()
    exhaustive, undoable = ignored(), ignored()


class Goal(Schema):
    goal = one_of(GOAL_FIELDS, required=True)
    pod = text(metadata=POD)
    request = fields.Dict(metadata={"description": "A request, or a Kubernetes Pod"})
    max_moves = whole(0, MAX_MOVES, strict=True)
    cpus = cpu_list()
    numa_node = node_id(strict=True)
    seq = whole(1, MAX_SEQ, strict=True, metadata={"description": "Any event of the rebalance"})

    @validates_schema
    def suits_its_goal(self, given: dict[str, Any], **_: object) -> None:
        goal = given["goal"]
        takes = GOAL_FIELDS[goal] | {"max_moves"}
        if stray := given.keys() - takes - {"goal"}:
            raise ValidationError(f"{goal} takes only {', '.join(sorted(takes))}", min(stray))
        if goal == "fit" and ("pod" in given) == ("request" in given):
            raise ValidationError("fit takes either pod or request")
        if goal == "isolate" and "pod" not in given:
            raise ValidationError("isolate needs one", "pod")
