"""The lines that open and close an export, so that a cut tail shows."""

from typing import Literal

from ..store.records import Record

FORMAT = 1
PREFIX = b'{"export":'


class Frame(Record, frozen=True):
    """Events `first` to `last` of one log, whose chain runs from `previous` to `head`."""

    export: Literal["begin", "end"]
    format: int
    log_id: str
    node: str
    first: int
    last: int
    previous: str
    head: str


class Failure(Record, frozen=True):
    """In place of the closing line, if the log could not be read to the end."""

    export: Literal["failed"]
    detail: str
