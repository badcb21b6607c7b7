"""An export on disk: packed as its name says, and never in place of events that it lacks."""

import gzip
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from pathlib import Path
from stat import S_IWUSR

from ..store.errors import Damaged, Invalid, NewerVersion
from .frame import PREFIX, Frame, parse
from .reading import lines_of

OTHER_PACKINGS = (".bz2", ".xz", ".zst", ".lz4", ".zip", ".7z", ".tar", ".tgz")


def save(chunks: Iterable[bytes], partial: Path, name: Path) -> None:
    """Fill a file that is to take this name."""
    if (ending := name.suffix.lower()) in OTHER_PACKINGS:
        raise Invalid(f"numaledger writes no {ending} file; end the name in .gz, or leave that off")
    with partial.open("wb") as file:
        if ending == ".gz":
            with gzip.GzipFile("", "wb", 6, file) as packed:
                packed.writelines(chunks)
        else:
            file.writelines(chunks)


def replacing(
    path: Path, frame: Frame, chunks: Iterable[bytes], file_format: str
) -> Iterator[bytes]:
    """A new export's chunks of whole lines, ending in `Invalid` if `path` has events they lack."""
    if not (old := _evidence_at(path)):
        yield from chunks
        return
    refusal = _kept(path, "is an export of events that this one would not hold")
    if file_format != "jsonl" or frame.partial or frame.first > old.first or frame.last < old.last:
        raise refusal
    same_chain, last = frame.previous == old.head, f'"hash":"{old.head}"}}\n'.encode()
    for chunk in chunks:
        same_chain = same_chain or last in chunk
        yield chunk
    if not same_chain:
        raise refusal


def _evidence_at(path: Path) -> Frame | None:
    if not path.is_file():
        return None
    if not path.stat().st_mode & S_IWUSR:
        raise _kept(path, "is read-only, as a prune's archive is")
    try:
        first = next(filter(bytes.strip, lines_of(path)), b"").removeprefix(BOM_UTF8).strip()
        frame = parse(first, Frame) if first.startswith(PREFIX) else None
    except (Damaged, NewerVersion):
        raise _kept(path, "may be an export, of events that cannot be told") from None
    return None if frame and frame.partial else frame


def _kept(path: Path, why: str) -> Invalid:
    return Invalid(f"{path} {why}; choose another name, or remove it first", "exists")
