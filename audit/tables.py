"""An export as flat columns, in CSV or Parquet, for analysis. Only JSON Lines is evidence."""

import io
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from importlib.util import find_spec
from itertools import chain, islice
from typing import Any

from ..store.chain import decode
from ..store.cpuset import CpuSet
from ..store.decisions import Configure, Event, Reclaim
from ..store.errors import Damaged, Invalid, LedgerError
from ..store.records import to_json
from .frame import PREFIX, Closing, Frame, parse

MEDIA_TYPES = {
    "jsonl": "application/jsonl",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}
COLUMNS: dict[str, type] = {
    "node": str, "seq": int, "time": datetime, "kind": str, "actor": str, "reason": str,
    "namespace": str, "name": str, "uid": str, "labels": str, "qos": str, "requested": float,
    "cpus": CpuSet, "cpu_count": int, "previous": CpuSet, "withheld": CpuSet, "numa_nodes": CpuSet,
    "memory": int, "code": str, "fact": bool, "partial": bool, "log_id": str, "hash": str,
}  # fmt: skip
ROWS_PER_CHUNK = 4096
_FORMULA = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_FIGURES = r"[\d\W]*+"
_ENDING = rf"(?<=[\d.])e[+-]?\d++|(?<=\d)(?:t\d{_FIGURES}z?|[ap]m)|(?<= )[ap]m?"
# A number, a date or a time; a truth value; an error.
_VALUE = (
    rf"(?=\D*+\d){_FIGURES}(?:(?:{_MONTH}){_FIGURES})?(?:{_ENDING})?"
    r"|true|false|#n/a|#[a-z/0]++[!?]"
)
# Where text needs a quote: at its start, and where a spreadsheet that splits at semicolons or tabs
# would start a cell.
_MISREAD = re.compile(rf"['\t\r]|\s*+(?:{_FORMULA}|(?:{_VALUE})\s*+\Z)", re.IGNORECASE)
_MISREAD_INSIDE = re.compile(rf"(?<=[;\t\r\n])(?='|[ \"]*+{_FORMULA})")
Row = tuple[Any, ...]


def converted(chunks: Iterable[bytes], file_format: str) -> tuple[Frame, Iterator[bytes]]:
    """The chunks of a JSON Lines export, in any format. They end in `Damaged` unless it closes."""
    if file_format == "parquet" and not find_spec("pyarrow"):
        raise Invalid("Parquet needs pyarrow: pip install 'numaledger[parquet]'")
    chunks = _whole_lines(chunks)
    first = next(chunks)
    frame, chunks = parse(first.partition(b"\n")[0], Frame), chain([first], chunks)
    if file_format == "jsonl":
        return frame, chunks
    lines = (line for chunk in chunks for line in chunk.split(b"\n")[:-1])
    rows = _rows((decode(line) for line in lines if not line.startswith(PREFIX)), frame)
    return frame, _csv(rows) if file_format == "csv" else _parquet(rows, frame)


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = lines = b""
    for chunk in chunks:
        if b"\n" in chunk:
            end = chunk.rindex(b"\n") + 1
            lines, rest = rest + chunk[:end], chunk[end:]
            yield lines
        else:
            rest += chunk
    if rest or not (last := lines[:-1].rpartition(b"\n")[2]).startswith(PREFIX):
        raise Damaged("the export was cut short")
    parse(last, Closing)


def _rows(events: Iterable[Event], frame: Frame) -> Iterator[Row]:
    """Each event is under the id that the log had then."""
    log_id = frame.start.log_id if frame.start else frame.log_id
    for event in events:
        if frame.log_ids:
            log_id = frame.log_ids[max(seq for seq in frame.log_ids if seq <= event.seq)]
        elif type(event) is Configure:
            log_id = event.log_id
        yield _row(event, frame, log_id)


def _row(event: Event, frame: Frame, log_id: str) -> Row:
    pod, request = event.pod, getattr(event, "request", None)
    cpus, memory = getattr(event, "cpus", None), getattr(event, "memory", None)
    nodes = (event.numa_node,) if type(event) is Reclaim else getattr(event, "numa_nodes", ())
    return (
        frame.node, event.seq, event.time, event.kind, event.actor, event.reason,
        pod and pod.namespace, pod and pod.name, pod and pod.uid,
        to_json(pod.labels).decode() if pod and pod.labels else None,
        request and request.qos, request and request.cpus,
        _listed(cpus), None if cpus is None else cpus.mask.bit_count(),
        _listed(getattr(event, "previous", None)), _listed(getattr(event, "withheld", None)),
        _nodes_listed(nodes), sum(memory.values()) if memory else None,
        getattr(event, "code", None), getattr(event, "fact", False),
        frame.partial is not None, log_id, event.hash,
    )  # fmt: skip


def _listed(cpus: CpuSet | None) -> str | None:
    return str(cpus) if cpus is not None and cpus.mask else None


@lru_cache(maxsize=256)
def _nodes_listed(nodes: tuple[int, ...]) -> str | None:
    return _listed(CpuSet(nodes))


def _csv(rows: Iterator[Row]) -> Iterator[bytes]:
    yield BOM_UTF8 + ",".join(COLUMNS).encode() + b"\r\n"  # Excel needs the mark to read UTF-8.
    try:
        while batch := list(islice(rows, ROWS_PER_CHUNK // 4)):
            columns = map(_spelt, COLUMNS.values(), zip(*batch, strict=True))
            yield "\r\n".join([*map(",".join, zip(*columns, strict=True)), ""]).encode()
    except LedgerError:
        yield b'"the export failed here'  # The quote never closes, so that this is no whole CSV.
        raise


def _spelt(kind: type, cells: Row) -> Iterable[str]:
    """A column as CSV. Most repeat a few values, so each is worked out once."""
    spellings: dict[type, Callable[[Any], str]] = {
        str: _text,
        CpuSet: lambda cpus: _quoted(f"[{cpus}]"),
        datetime: lambda time: f"{time.isoformat(timespec='microseconds')[:26]}Z",
        bool: lambda truth: "true" if truth else "false",
    }
    if not (spell := spellings.get(kind)):
        return ["" if cell is None else str(cell) for cell in cells]
    spelt = {cell: "" if cell is None else spell(cell) for cell in set(cells)}
    return map(spelt.__getitem__, cells)


def _text(text: str) -> str:
    misread = _MISREAD.match(text)
    if ";" in text or not text.isprintable():
        text = _MISREAD_INSIDE.sub("'", text)
    return _quoted(f"'{text}" if misread else text)


def _quoted(text: str) -> str:
    plain = not ("," in text or '"' in text or "\r" in text or "\n" in text)
    return text if plain else '"' + text.replace('"', '""') + '"'


def _parquet(rows: Iterator[Row], frame: Frame) -> Iterator[bytes]:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Its own hoards tens of MiB.
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    types = {int: "int64", float: "float64", bool: "bool", datetime: pyarrow.timestamp("us", "UTC")}
    fields = [(name, types.get(kind, "string")) for name, kind in COLUMNS.items()]
    schema, sink = pyarrow.schema(fields, {"numaledger": to_json(frame)}), io.BytesIO()
    with ParquetWriter(sink, schema, compression="zstd") as writer:
        while batch := list(islice(rows, ROWS_PER_CHUNK)):
            writer.write_batch(pyarrow.record_batch(list(zip(*batch, strict=True)), schema=schema))
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()  # The footer, without which no reader takes the file.
