"""A plain request: the fields of `Request`, with the spellings that people expect to work."""

from collections.abc import Mapping
from math import ceil
from typing import Any

from ..store.errors import Invalid
from ..store.records import conform
from ..store.request import Request
from ..store.selectors import Pod
from .fields import choice, mapping, naming, refuse_unknown, sequence
from .pod import identify
from .quantity import parse_quantity, to_number

_FLAGS = ("cores_required", "lend", "movable", "isolated", "shared")
_TRUTHS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}


def read_request(document: Mapping[str, Any]) -> Request:
    refuse_unknown(document, Request.__struct_fields__, "a request")
    identity = mapping(document.get("pod"), "pod")
    refuse_unknown(identity, Pod.__struct_fields__, "pod")
    pod = identify(identity, "pod")
    with naming(pod):
        request = typed_request({**document, "pod": pod})
    return request.coherent()


def typed_request(fields: Mapping[str, Any]) -> Request:
    """A request each of whose fields is valid by itself; they may yet contradict each other."""
    fields = _normalised(fields, "")
    if fields.get("containers") is not None:
        fields["containers"] = [
            _normalised(mapping(one, f"containers[{index}]"), f"containers[{index}].")
            for index, one in enumerate(sequence(fields["containers"], "containers"))
        ]
    return conform(fields, Request)


def _normalised(fields: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    fields = dict(fields)
    for name, value in fields.items():
        if name == "cpus":
            fields[name] = to_number(parse_quantity(value, prefix + name))
        elif name == "memory" and value is not None:
            fields[name] = _bytes(value, prefix + name)
        elif name in _FLAGS and isinstance(value, str):
            fields[name] = choice(value.lower(), _TRUTHS, prefix + name)
    return fields


def _bytes(value: object, place: str) -> int:
    amount = parse_quantity(value, place)
    if isinstance(value, str) and value.endswith("m") and 0 < amount < 2**20:
        raise Invalid(f"{place} is {value}, and m means thousandths of a byte; write Mi or M")
    return ceil(amount)
