"""What the API takes, as marshmallow schemas. A request or a Pod is read by `pods` instead."""

from collections.abc import Callable
from functools import partial
from typing import Any

from marshmallow import Schema, ValidationError, fields, validate
from webargs.fields import DelimitedList

from ..pods import parse_quantity
from ..store.cpuset import MAX_CPUS
from ..store.decisions import KINDS
from ..store.errors import Invalid
from ..store.filters import MAX_SEQ
from ..store.request import MAX_TEXT
from ..store.times import parse_moment, parse_time
from .access import ROLES
from .tokens import NAME

MAX_PAGE = 1000


class Parsed(fields.Field[Any]):
    """Text that one of the store's parsers reads. Its description ends `such as EXAMPLE`."""

    def __init__(self, parse: Callable[[str], object], description: str, **options: Any) -> None:
        example = description.rpartition("such as ")[2]
        metadata = {"type": "string", "description": description, "example": example}
        super().__init__(metadata=metadata, **options)
        self.parse = parse

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> object:
        if not isinstance(value, str):
            raise ValidationError("Not a valid string.")
        try:
            return self.parse(value)
        except Invalid as error:
            raise ValidationError(str(error)) from None


def _text(**options: Any) -> fields.String:
    return fields.String(validate=validate.Length(1, MAX_TEXT), **options)


def _whole(least: int, most: int, **options: Any) -> fields.Integer:
    return fields.Integer(validate=validate.Range(least, most), **options)


def _moment(end: bool = False, **options: Any) -> Parsed:
    return Parsed(partial(parse_moment, end=end), "A seq, or a time such as 15m", **options)


def _time(end: bool = False) -> Parsed:
    return Parsed(
        partial(parse_time, end=end), "RFC 3339 with an offset, a date, or an age such as 15m"
    )


class NoQuery(Schema):
    """Named so that a stray parameter is refused, not ignored."""


class AtQuery(Schema):
    at = _moment()


class DryRunQuery(Schema):
    dry_run = fields.Boolean(load_default=False)


class ReleaseQuery(DryRunQuery):
    reason = _text(load_default="released on request")


class FollowQuery(Schema):
    after = _whole(0, MAX_SEQ, metadata={"description": "Start after this seq"})
    kind = DelimitedList(fields.String(validate=validate.OneOf(KINDS)))
    pod = _text(metadata={"description": "A UID, or namespace/name"})
    namespace = _text()
    cpu = _whole(0, MAX_CPUS - 1)
    numa = _whole(0, 1023)
    name = _text(metadata={"description": "A pod's name, in any namespace"})
    actor = _text()


class EventsQuery(FollowQuery):
    limit = _whole(1, MAX_PAGE, load_default=100)
    order = fields.String(validate=validate.OneOf(["asc", "desc"]))
    since = _time()
    until = _time(end=True)


class StoryQuery(Schema):
    pod = _text(required=True, metadata={"example": "shop/checkout"})


class NeighboursQuery(StoryQuery, AtQuery):
    pass


class HoldersQuery(Schema):
    cpu = _whole(0, MAX_CPUS - 1, required=True)
    since = _moment()
    until = _moment(end=True)


class DifferenceQuery(Schema):
    since = _moment(required=True)
    until = _moment(end=True)


class WhyQuery(AtQuery):
    seq = _whole(1, MAX_SEQ)
    pod = _text()


class TokenWanted(Schema):
    name = fields.String(required=True, metadata={"pattern": f"^{NAME.pattern}$"})
    role = fields.String(required=True, validate=validate.OneOf(ROLES))


class Quantity(fields.Float):
    """A number of CPUs, which may be written as Kubernetes does: `500m`."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> float:
        number = parse_quantity(value, place="cpus") if isinstance(value, str) else value
        return super()._deserialize(number, *args, **kwargs)


class NewSize(Schema):
    cpus = Quantity(required=True, validate=validate.Range(0, MAX_CPUS))


class Usage(Schema):
    usage = fields.Dict(
        _text(),
        Quantity(validate=validate.Range(0, MAX_CPUS)),
        load_default=dict,
        metadata={"description": "The CPUs that pods are using, by UID"},
    )
