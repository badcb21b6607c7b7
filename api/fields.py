"""The kinds of value that the API takes, as marshmallow fields."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from marshmallow import ValidationError, fields, validate

from ..pods import parse_quantity
from ..store.cpuset import MAX_CPUS, CpuSet
from ..store.errors import Invalid
from ..store.request import MAX_TEXT
from ..store.times import parse_moment, parse_time

MAX_NODE = 1023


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


class Quantity(fields.Float):
    """A number of CPUs, which may be written as Kubernetes does: `500m`."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> float:
        number = parse_quantity(value, place="cpus") if isinstance(value, str) else value
        return super()._deserialize(number, *args, **kwargs)


def text(**options: Any) -> fields.String:
    return fields.String(validate=validate.Length(1, MAX_TEXT), **options)


def one_of(choices: Iterable[str], **options: Any) -> fields.String:
    return fields.String(validate=validate.OneOf([*choices]), **options)


def whole(least: int, most: int, **options: Any) -> fields.Integer:
    return fields.Integer(validate=validate.Range(least, most), **options)


def node_id(**options: Any) -> fields.Integer:
    return whole(0, MAX_NODE, **options)


def cpu_amount(**options: Any) -> Quantity:
    return Quantity(validate=validate.Range(0, MAX_CPUS), **options)


def cpu_list(**options: Any) -> Parsed:
    return Parsed(CpuSet.parse, "A CPU list such as 0-3,8", **options)


def moment(end: bool = False, **options: Any) -> Parsed:
    return Parsed(partial(parse_moment, end=end), "A seq, or a time such as 15m", **options)


def time(end: bool = False) -> Parsed:
    described = "RFC 3339 with an offset, a date, or an age such as 15m"
    return Parsed(partial(parse_time, end=end), described)


def ignored() -> fields.Raw:
    return fields.Raw(metadata={"description": "What a plan says for people. It is ignored"})
