"""`numaledger export` and `verify`."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click
from msgspec.structs import asdict

from .. import audit
from ..audit.frame import Frame
from ..audit.reading import whole
from ..store.errors import Damaged, Invalid
from .options import on_node, option
from .output import print_json, say, warn

if TYPE_CHECKING:
    from ..api.client import Client


@click.command()
@click.option("-o", "--output", default="-", metavar="OUT", help="A file; else standard output.")
@option("--format", "file_format", type=click.Choice(["jsonl"]), default="jsonl")
@click.option("--until", metavar="SEQ|TIME", help="Stop here, such as before a damaged event.")
@on_node()
def export(
    client: "Client", output: str, file_format: str, until: str | None, as_json: bool
) -> None:
    """Write the history to a file that `verify` can check anywhere."""
    chunks = client.stream("/v1/export", format=file_format, until=until)
    with _destination(output) as file:
        frame = whole(_copied(chunks, file))
    if output != "-":
        _report(frame, f"Wrote {output}", as_json)


@click.command()
@click.argument("export", required=False, type=click.Path(dir_okay=False, allow_dash=True))
@on_node(required=False)
def verify(client: "Client | None", export: str | None, as_json: bool) -> None:
    """Check the hash chain of an EXPORT, or of a node's whole log. Exits 1 unless it is sound."""
    if not client and not export:
        raise click.UsageError("give an export, --db FILE or --server URL")
    try:
        source = sys.stdin.buffer if export == "-" else export
        frame = audit.verify(client.lines("/v1/export") if client else source or "")
    except Damaged as error:
        if as_json:
            print_json({"sound": False, "detail": str(error), **error.numbers})
        warn(error, "not sound")
        raise SystemExit(1) from None
    _report(frame, "Sound", as_json)


def _report(frame: Frame, verdict: str, as_json: bool) -> None:
    if as_json:
        print_json({"sound": True, **{k: v for k, v in asdict(frame).items() if k != "export"}})
    else:
        say(f"{verdict}: events {frame.first} to {frame.last} of {frame.node}, log {frame.log_id}")
        say(f"Head: {frame.head}")


def _belongs_to(path: Path, db: Path) -> bool:
    endings = ("", "-wal", "-shm", ".lock", ".queue", ".token", ".crt", ".crt.key")
    return str(path) in (f"{db}{ending}" for ending in endings)


def _copied(chunks: Iterable[bytes], file: IO[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        file.write(chunk)
        yield chunk


@contextmanager
def _destination(output: str) -> Iterator[IO[bytes]]:
    """A file is private, and gets its name only once it is whole."""
    path = Path(output).resolve()
    if output == "-" or (Path(output).exists() and not Path(output).is_file()):
        with click.open_file(output, "wb") as stream:
            yield stream
        return
    if (db := click.get_current_context().params["db"]) and _belongs_to(path, db.resolve()):
        raise Invalid(f"{output} is one of the ledger's own files; choose another name")
    if not path.parent.is_dir():
        raise Invalid(f"there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as folder:
        partial = Path(folder, "partial")
        partial.touch(0o600)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
