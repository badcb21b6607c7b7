"""YAML and JSON read into plain data, within limits, with every scalar kept as it was written."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

import yaml

from ..store.errors import Invalid
from .fields import shown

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
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"')
_SURROGATE_PAIR = re.compile(rb"(?<!\\)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)


def read_documents(data: bytes) -> list[Any]:
    """Each document of the file; an empty one is None."""
    if _JSON_START.match(data):
        # JSON is YAML, but for the way in which it escapes characters such as emoji.
        data = _SURROGATE_PAIR.sub(lambda pair: json.loads(b'"%b"' % pair[0]).encode(), data)
    try:
        return list(_Builder(yaml.parse(data, _LOADER)).documents())
    except yaml.MarkedYAMLError as error:
        message = f"{_position(error.problem_mark)}: not valid YAML or JSON: {error.problem}"
        if "cannot start any token" in message:
            message += ", such as a tab in the indentation or a Markdown fence"
        elif error.context:
            message += f" ({error.context} at {_position(error.context_mark)})"
        raise Invalid(message) from None
    except yaml.reader.ReaderError as error:
        raise Invalid(
            f"byte {error.position}: {error.reason}; save the file as UTF-8 text"
        ) from None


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
        if depth > MAX_DEPTH:
            _refuse(event, f"nested more than {MAX_DEPTH} levels deep")
        if self.values > MAX_VALUES:
            _refuse(event, f"more than {MAX_VALUES:,} values, with aliases written out")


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
