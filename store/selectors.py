"""Pods' identities, and the terms that select pods by label as Kubernetes does."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from .errors import Invalid
from .records import EMPTY, FrozenDict, Record, freeze, stamp

Name = Annotated[str, Meta(min_length=1, max_length=253)]
LabelKey = Annotated[str, Meta(min_length=1, max_length=317)]
LabelValue = Annotated[str, Meta(max_length=253)]
Labels = Annotated[Mapping[LabelKey, LabelValue], Meta(max_length=256)]
EVERY_NAMESPACE = "*"


class Pod(Record, frozen=True, gc=False):
    """A pod is its UID: names are reused."""

    uid: Name
    namespace: Name
    name: Name
    labels: Labels = EMPTY

    def __post_init__(self) -> None:
        if type(self.labels) is dict:
            stamp(self, "labels", FrozenDict(self.labels) or EMPTY)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Expression(Record, frozen=True):
    """One condition on a label."""

    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: Annotated[tuple[LabelValue, ...], Meta(max_length=256)] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))

    def __str__(self) -> str:
        values = f" ({', '.join(self.values)})" if self.values else ""
        return f"{self.key} {self.operator}{values}"


class Term(Record, frozen=True):
    """The pods to be near or far from. With no `namespaces`, only its own pod's; `*` is all."""

    match_labels: Labels = EMPTY
    match_expressions: Annotated[tuple[Expression, ...], Meta(max_length=32)] = ()
    namespaces: Annotated[tuple[Name, ...], Meta(max_length=256)] = ()
    zone: Literal["numa", "socket"] = "numa"
    required: bool = True

    def __post_init__(self) -> None:
        freeze(self, "match_labels")

    def selects(self, pod: Pod, owner: Pod) -> bool:
        """Whether this term, written on `owner`, is about `pod`."""
        namespaces = self.namespaces or (owner.namespace,)
        return (
            self.match_labels.items() <= pod.labels.items()
            and (pod.namespace in namespaces or EVERY_NAMESPACE in namespaces)
            and all(expression.holds(pod.labels) for expression in self.match_expressions)
        )

    @property
    def clues(self) -> list[tuple[str, str]]:
        """Labels, one of which every selected pod has. With none, any pod may be selected."""
        for label in self.match_labels.items():
            return [label]
        listing = next((one for one in self.match_expressions if one.operator == "In"), None)
        return [(listing.key, value) for value in dict.fromkeys(listing.values)] if listing else []

    def check(self) -> None:
        if not self.match_labels and not self.match_expressions:
            raise Invalid("an affinity term needs match_labels or match_expressions")
        for expression in self.match_expressions:
            if bool(expression.values) != (expression.operator in ("In", "NotIn")):
                takes = "takes no" if expression.values else "needs"
                raise Invalid(f"{expression.operator} on label {expression.key!r} {takes} values")

    def __str__(self) -> str:
        pairs = [f"{key}={value}" for key, value in self.match_labels.items()]
        return ", ".join([*pairs, *map(str, self.match_expressions)])
