"""JSON Schema for the records' types, so that each is declared only once."""

import inspect
from typing import Any

from msgspec import inspect as types

Schema = dict[str, Any]
PLAIN: dict[type, Schema] = {
    types.AnyType: {},
    types.BoolType: {"type": "boolean"},
    types.NoneType: {"type": "null"},
    types.DateTimeType: {"type": "string", "format": "date-time"},
    types.CustomType: {"type": "string", "examples": ["0-3,8"]},  # CpuSet is the only one.
}


def describe(shape: Any, components: dict[str, Schema]) -> Schema:
    """A type's schema. The records that it refers to are added to `components`."""
    return _schema(types.type_info(shape), components)


def _schema(kind: types.Type, components: dict[str, Schema]) -> Schema:
    match kind:
        case types.IntType() | types.FloatType():
            name = "integer" if isinstance(kind, types.IntType) else "number"
            return _given(type=name, minimum=kind.ge, maximum=kind.le)
        case types.StrType():
            return _given(type="string", minLength=kind.min_length, maxLength=kind.max_length)
        case types.LiteralType():
            return {"enum": list(kind.values)}
        case types.UnionType():
            return {"anyOf": [_schema(member, components) for member in kind.types]}
        case types.CollectionType():
            items = _schema(kind.item_type, components)
            return _given(type="array", items=items, maxItems=kind.max_length)
        case types.DictType():
            keys = {"pattern": "^[0-9]+$"} if isinstance(kind.key_type, types.IntType) else None
            values = _schema(kind.value_type, components)
            return _given(type="object", propertyNames=keys, additionalProperties=values)
        case types.StructType():
            if (name := kind.cls.__name__) not in components:
                components[name] = _record(kind, components)
            return {"$ref": f"#/components/schemas/{name}"}
    return PLAIN[type(kind)]


def _record(kind: types.StructType, components: dict[str, Schema]) -> Schema:
    tag = {kind.tag_field: {"const": kind.tag}} if kind.tag_field else {}
    return _given(
        type="object",
        description=kind.cls.__doc__ and inspect.cleandoc(kind.cls.__doc__),
        properties=tag | {field.name: _schema(field.type, components) for field in kind.fields},
        required=[*tag, *(field.name for field in kind.fields if field.required)],
        additionalProperties=False if kind.forbid_unknown_fields else None,
    )


def _given(**keywords: Any) -> Schema:
    return {keyword: value for keyword, value in keywords.items() if value is not None}
