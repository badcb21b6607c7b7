"""Reading the fields of JSON that people wrote, with errors that say where the fault is."""

import json
import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeVar

from ..store.errors import Invalid

T = TypeVar("T")
MAX_KEYS = 1024

_brief = reprlib.Repr()
_brief.maxstring, _brief.maxlevel = 80, 2
shown = _brief.repr


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put `place` before the message of any `Invalid` raised inside."""
    try:
        yield
    except Invalid as error:
        raise Invalid(f"{place}: {error}") from None


def mapping(value: object, place: str) -> dict[str, Any]:
    """Here and below, null stands for empty, as it does in Kubernetes."""
    fields = _typed(value, dict, place, "a mapping")
    if len(fields) > MAX_KEYS:
        raise Invalid(f"{place} has more than {MAX_KEYS} keys")
    return fields


def sequence(value: object, place: str) -> list[Any]:
    return _typed(value, list, place, "a list")


def text(value: object, place: str) -> str:
    return _typed(value, str, place, "a string")


def _typed(value: object, kind: type[T], place: str, wanted: str) -> T:
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise Invalid(f"{place} must be {wanted}, not {shown(value)}")
    return value


def choice(value: object, meanings: Mapping[str, T], place: str) -> T:
    if not isinstance(value, str) or value not in meanings:
        raise Invalid(f"{place} must be one of {', '.join(meanings)}, not {shown(value)}")
    return meanings[value]


def from_json(source: str) -> Any:
    try:
        return json.loads(source, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"not valid JSON: {error}") from None


def unique(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise Invalid(f"{shown(key)} is given twice")
        found[key] = value
    return found


def refuse_unknown(keys: Iterable[str], known: Collection[str], place: str) -> None:
    for key in keys:
        if key not in known:
            refuse_misspelt([key], known, place)
            raise Invalid(f"{place} has no field {shown(key)}; it takes {', '.join(known)}")


def refuse_misspelt(keys: Iterable[str], known: Collection[str], place: str) -> None:
    """For places that also hold keys of which we know nothing: only near misses are refused."""
    for key in keys:
        if key not in known and (meant := resembled(key, known)):
            raise Invalid(f"{place} has {shown(key)}; did you mean {meant}?")


def resembled(key: str, known: Collection[str]) -> str | None:
    """The known key that `key` looks like a slip for."""
    return _closest(str(key)[:100].lower(), tuple(known))


@lru_cache(maxsize=1024)
def _closest(key: str, known: tuple[str, ...]) -> str | None:
    # Keys of one domain all look alike, so the domain and the name must each be close.
    domain, _, name = key.rpartition("/")
    names = {
        one.rpartition("/")[2].lower(): one
        for one in known
        if get_close_matches(domain, [one.rpartition("/")[0]], cutoff=0.9)
    }
    return next((names[one] for one in get_close_matches(name, names, cutoff=0.82)), None)
