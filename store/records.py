"""Frozen records and their JSON form."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NoReturn, TypeVar

import msgspec
from msgspec import inspect
from msgspec.structs import force_setattr

from .cpuset import CpuSet, as_list
from .errors import Invalid

T = TypeVar("T")
MAX_RECORD_BYTES = 4 * 2**20
stamp = force_setattr  # Sets a field of a record that nobody else has seen yet.


class Record(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A frozen value whose JSON form leaves out the fields that have their default."""


class FrozenDict(dict[Any, Any]):
    """A dict that cannot be changed, so that a record which holds one can be shared."""

    __slots__ = ()

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("this mapping cannot be changed")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


EMPTY: Mapping[Any, Any] = FrozenDict()


def freeze(record: msgspec.Struct, *fields: str) -> None:
    """Swap the plain dicts that a new record was given for frozen copies."""
    for field in fields:
        value = getattr(record, field)
        if type(value) is dict:
            stamp(record, field, FrozenDict(value) if value else EMPTY)


def _to_plain(value: object) -> object:
    if type(value) is CpuSet:
        return as_list(value.mask)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be stored")


def _to_cpuset(_: type, value: object) -> CpuSet:
    if type(value) is str:
        return CpuSet.parse(value)
    if type(value) is list and all(type(cpu) is int for cpu in value):  # A caller's plain set.
        return CpuSet(value)
    raise TypeError("Expected a CpuSet, which JSON writes as a string like `0-3,8`")


to_json = msgspec.json.Encoder(enc_hook=_to_plain).encode


@cache
def decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape, dec_hook=_to_cpuset)


def conform(value: object, shape: type[T]) -> T:
    """`value` as it would be read back from the log, which also checks its types and limits.

    Building a record checks nothing, so whatever a caller hands over passes through here.
    """
    try:
        if len(encoded := to_json(value)) > MAX_RECORD_BYTES:
            raise ValueError(f"it is over {MAX_RECORD_BYTES >> 20} MiB as JSON")
        copy: T = decoder(shape).decode(encoded)  # type: ignore[arg-type]
    except RecursionError:
        raise Invalid(f"invalid {shape.__name__.lower()}: it is nested too deeply") from None
    except (msgspec.MsgspecError, TypeError, ValueError, OverflowError) as error:
        message = str(error).replace("`$.", "`").replace("Object contains ", "")
        if wrong := re.search(r"enum value .* at `.*?(\w+)`$", message):
            message += f"; use one of: {', '.join(_choices(inspect.type_info(shape), wrong[1]))}"
        raise Invalid(f"invalid {shape.__name__.lower()}: {message}") from None
    return copy


def _choices(kind: inspect.Type, field: str, inside: bool = False) -> dict[str, None]:
    """The values that a field of this name may have, at whatever depth it is."""
    if isinstance(kind, inspect.LiteralType):
        return dict.fromkeys(map(str, kind.values) if inside else ())
    if isinstance(kind, inspect.StructType):
        parts = [_choices(one.type, field, one.name == field) for one in kind.fields]
    elif isinstance(kind, inspect.UnionType):
        parts = [_choices(member, field, inside) for member in kind.types]
    else:
        parts = [_choices(kind.item_type, field)] if hasattr(kind, "item_type") else []
    return {value: None for part in parts for value in part}
