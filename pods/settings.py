"""What a vocabulary says about a request, and how what several say is reconciled."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ..store.errors import Invalid
from .fields import from_json, mapping, naming, refuse_misspelt, shown, text, unique
from .pod import Manifest
from .quantity import to_number

_ADDITIVE = ("affinity", "anti_affinity", "unsupported", "labels")


@dataclass(frozen=True)
class Setting:
    """The annotation, label or resource named `key` gives one field of the request a value."""

    key: str
    field: str
    value: Any
    implied: bool = False  # It gives way to a setting that is stated outright.
    if_dedicated: bool = False  # On any other pod it is reported as unsupported.


Reader = Callable[[str], Iterable[Setting]]


def unsupported(key: str, sentence: str) -> Setting:
    return Setting(key, "unsupported", f"{key}: {sentence}")


def read_annotations(manifest: Manifest, readers: Mapping[str, Reader]) -> Iterator[Setting]:
    """Give each annotation to its reader, having made sure that none is lost to a slip."""
    refuse_misspelt(manifest.annotations, readers, "metadata.annotations")
    for key, reader in readers.items():
        if key in manifest.annotations:
            value = text(manifest.annotations[key], key).strip()
            with naming(key):
                yield from reader(value)
        elif key in manifest.pod.labels:
            raise Invalid(f"{key} must be an annotation, not a label")


def json_object(source: str, known: Collection[str]) -> dict[str, Any]:
    """An annotation's JSON object. Keys that are not `known` are the caller's to deal with."""
    value = from_json(source)
    if not isinstance(value, dict):
        raise Invalid(f"must be a JSON object, not {shown(value)}")
    return any_case(value, known, "its value")


def any_case(value: object, known: Collection[str], place: str) -> dict[str, Any]:
    """A mapping whose field names are matched whatever their case, as Go matches them."""
    names = {name.lower(): name for name in known}
    fields = mapping(value, place)
    found = unique((names.get(key.lower(), key), item) for key, item in fields.items())
    refuse_misspelt(found, known, place)
    return found


def unknown_fields(key: str, fields: Iterable[str], known: Collection[str]) -> Iterator[Setting]:
    if unknown := sorted(name for name in fields if name not in known):
        yield unsupported(key, f"these fields are unknown and were not applied: {shown(unknown)}")


def reclaimed_resource(manifest: Manifest, name: str) -> Iterator[Setting]:
    """A resource that counts thousandths of a reclaimed CPU."""
    for resources in manifest.resources.values():
        refuse_misspelt([*resources.requests, *resources.limits], [name], "resources")
    if manifest.containers_ask_for(name):
        yield Setting(name, "qos", "reclaimed")
        yield Setting(name, "cpus", to_number(Decimal(manifest.request(name)) / 10**6), True)


def reconcile(settings: Iterable[Setting]) -> dict[str, Any]:
    """One value for each field that is set. Terms, notes and labels add up; all else must agree."""
    fields: dict[str, Any] = {}
    first: dict[str, Setting] = {}
    for setting in sorted(settings, key=lambda one: one.implied):
        if setting.field in _ADDITIVE:
            fields.setdefault(setting.field, []).append(setting.value)
            continue
        other = first.setdefault(setting.field, setting)
        if other.value != setting.value and other.implied == setting.implied:
            raise Invalid(
                f"{other.key} and {setting.key} disagree: one sets {setting.field} to "
                f"{shown(other.value)} and the other to {shown(setting.value)}"
            )
        fields[setting.field] = other.value
    return fields
