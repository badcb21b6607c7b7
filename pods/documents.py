"""YAML and JSON read into plain data, within limits, with every scalar kept as it was written."""

import itertools
import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

import yaml

from ..store.errors import Invalid
from .fields import shown, unique

MAX_DEPTH = 64
MAX_VALUES = 500_000

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STANDARD_TAG = "tag:yaml.org,2002:"
_TYPED = {_STANDARD_TAG + name for name in ("int", "float", "bool", "null")}
_VERBATIM = {_STANDARD_TAG + name for name in ("str", "seq", "map", "binary", "timestamp")}
_TAGS = {None, "!", *_TYPED, *_VERBATIM}
_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true", "True", "TRUE", "false", "False", "FALSE"}
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")
# Under these keys everything is text, quoted or not.
_TEXT_KEYS = {
    *("uid", "namespace", "name", "labels", "annotations"),
    *("namespaces", "match_labels", "match_expressions"),
}
_JSON_START = re.compile(r'[\s\[]*\{\s*"')
_JSON_GAP = re.compile(r"[\s\ufeff]*")
# What word processors and web pages make of spaces and quotes.
_PASTED = re.compile("[\xa0\u200b\u2018\u2019\u201c\u201d\u201e]")


def read_documents(data: bytes) -> list[Any]:
    """Each document of the file; an empty one is None."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise Invalid(f"byte {error.start}: {error.reason}; save the file as UTF-8 text") from None
    text = text.replace("\n\ufeff", "\n")  # Files that were joined each bring a byte-order mark.
    if not _JSON_START.match(text):
        return _yaml_documents(text)
    try:
        return list(_json_documents(text))
    except json.JSONDecodeError as error:
        with suppress(Invalid):  # It may be YAML that starts like JSON, or has `---` between pods.
            return _yaml_documents(text)
        found = shown(text[error.pos : error.pos + 20].partition("\n")[0])
        place = f"line {error.lineno}, column {error.colno}"
        raise Invalid(f"{place}: not valid JSON: {error.msg}, at {found}") from None


class _Number(str):
    """As JSON wrote it."""


def _json_documents(text: str) -> Iterator[Any]:
    """One value after another, as from `jq`."""
    decoder = json.JSONDecoder(
        object_pairs_hook=unique, parse_int=_Number, parse_float=_Number, parse_constant=_Number
    )
    values, end = itertools.count(1), 0

    def plain(value: Any, depth: int, as_text: bool) -> Any:
        if excess := _excess(depth, next(values)):
            raise Invalid(excess)
        if isinstance(value, dict):
            return {k: plain(v, depth + 1, as_text or k in _TEXT_KEYS) for k, v in value.items()}
        if isinstance(value, list):
            return [plain(item, depth + 1, as_text) for item in value]
        if isinstance(value, bool):
            return _scalar(json.dumps(value), as_text)
        return _scalar(str(value), as_text) if isinstance(value, _Number) else value

    while (gap := _JSON_GAP.match(text, end)) and (start := gap.end()) < len(text):
        try:
            document, end = decoder.raw_decode(text, start)
            yield plain(document, depth=1, as_text=False)
        except (Invalid, RecursionError) as error:
            problem = error if isinstance(error, Invalid) else _excess(MAX_DEPTH + 1, 0)
            line = text.count("\n", 0, start) + 1
            raise Invalid(f"in the JSON that starts on line {line}: {problem}") from None


def _yaml_documents(text: str) -> list[Any]:
    try:
        return list(_Builder(yaml.parse(text, _LOADER)).documents())
    except yaml.MarkedYAMLError as error:
        message = f"{_position(error.problem_mark)}: not valid YAML or JSON: {error.problem}"
        if "cannot start any token" in message:
            message += ", such as a tab in the indentation or a Markdown fence"
        elif error.context:
            message += f" ({error.context} at {_position(error.context_mark)})"
        line = getattr(error.problem_mark, "line", 0)
        nearby = text.split("\n")[max(0, line - 1) : line + 1]
        if pasted := _PASTED.search("".join(nearby)):
            message += f"; this line or the one before has {_retype(pasted[0])}"
        elif any(one.lstrip().startswith("//") for one in nearby):
            message += "; neither has `//` comments"
        raise Invalid(message) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise Invalid(f"line {line}: {error.reason}; save the file as UTF-8 text") from None


class _Builder:
    """Builds values from the parser's events, so that a limit stops the parser part-way."""

    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self.events = events
        self.anchors: dict[str | None, Any] = {}
        self.values = 0

    def documents(self) -> Iterator[Any]:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                self.anchors.clear()
                yield self.build(event, depth=1, as_text=False)

    def build(self, event: Any, depth: int, as_text: bool) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                _refuse(event, f"the alias *{event.anchor} has no complete anchor before it")
            return self.copy(self.anchors[event.anchor], event, depth)
        if event.tag not in _TAGS:
            _refuse(event, f"the tag {shown(event.tag)} is not supported")
        self.count(event, depth)
        if isinstance(event, yaml.ScalarEvent):
            typed = event.tag in _TYPED or not (event.style or event.tag)
            value = _scalar(event.value, as_text) if typed else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.build(item, depth + 1, as_text) for item in self.children()]
        else:
            value = self.mapping(depth + 1, as_text)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, depth: int, as_text: bool) -> dict[str, Any]:
        found: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self.children():
            key = self.build(event, depth, as_text=True)
            if not isinstance(key, str):
                _refuse(event, "a key must be text; if this is a template, render it first")
            if pasted := _PASTED.match(key):
                _refuse(event, f"the key {shown(key)} has {_retype(pasted[0])}")
            if key in found:
                _refuse(event, f"{shown(key)} is given twice; is a `---` missing between pods?")
            value = self.build(next(self.events), depth, as_text or key in _TEXT_KEYS)
            if key != "<<":
                found[key] = value
                continue
            for source in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    _refuse(event, "`<<` merges only mappings")
                merged |= source
        return merged | found

    def copy(self, value: Any, alias: yaml.Event, depth: int) -> Any:
        self.count(alias, depth, 1 + len(value) // 32 if isinstance(value, str) else 1)
        if isinstance(value, list):
            return [self.copy(item, alias, depth + 1) for item in value]
        if isinstance(value, dict):
            return {
                self.copy(key, alias, depth): self.copy(item, alias, depth + 1)
                for key, item in value.items()
            }
        return value

    def count(self, event: yaml.Event, depth: int, values: int = 1) -> None:
        self.values += values
        if excess := _excess(depth, self.values):
            _refuse(event, excess)


def _excess(depth: int, values: int) -> str:
    if depth > MAX_DEPTH:
        return f"nested more than {MAX_DEPTH} levels deep"
    return (
        f"more than {MAX_VALUES:,} values, with aliases written out" if values > MAX_VALUES else ""
    )


def _retype(character: str) -> str:
    return f"a {unicodedata.name(character).lower()}, as pasted text may; type it again"


def _scalar(written: str, as_text: bool) -> object:
    """A number only if it would print the same again: `1.10`, `0123` and `yes` stay text."""
    if written in _NULLS:
        return None
    if not as_text and written in _BOOLEANS:
        return written.lower() == "true"
    if not as_text and _NUMBER.fullmatch(written):
        with suppress(ValueError):
            if repr(number := json.loads(written)) == written:
                return number
    return written


def _position(mark: Any) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}"


def _refuse(event: yaml.Event, problem: str) -> NoReturn:
    raise Invalid(f"{_position(event.start_mark)}: {problem}")
