"""`numaledger export`, `head` and `verify`."""

import codecs
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..audit import Evidence
from ..audit.frame import Frame
from ..audit.heads import parse_head, parse_key
from ..audit.reading import Source
from ..audit.saving import replacing, save
from ..audit.tables import MEDIA_TYPES, converted
from ..audit.verifying import Verified
from ..store.errors import Damaged, Invalid, LedgerError
from ..store.files import check_apart, whole_file
from ..store.records import to_json
from .options import FILE, Command, on_node
from .output import print_json, safe, say, warn

if TYPE_CHECKING:
    from ..api.client import Client

output_option = click.option(
    "-o",
    "--output",
    default="-",
    metavar="OUT",
    help="A file, gzipped if it ends in .gz; else standard output.",
)
format_option = click.option(
    "--format", "file_format", type=click.Choice([*MEDIA_TYPES]), help="Else OUT's ending."
)


class Key(click.types.StringParamType):
    envvar_list_splitter = "\0"  # A variable holds one key, whose text may have spaces.


def on_exports(command: Command) -> Command:
    """Any number of exports, and what to hold them to."""
    path = click.Path(dir_okay=False, allow_dash=True)
    for decorate in (
        click.option(
            "--head", "kept", type=FILE, help="An earlier head, which must be on the chain."
        ),
        click.option(
            "--key",
            type=Key(),
            metavar="PUBLIC_KEY",
            multiple=True,
            help="A key that may have signed, or its file. Repeat it if the key changed.",
        ),
        click.argument("export", nargs=-1, type=path),
    ):
        command = decorate(command)
    return command


def evidence_of(exports: Sequence[Source], key: Sequence[str], kept: Path | None) -> Evidence:
    # Path.exists raises if the text is too long.
    texts = [_text_of(Path(one)) if os.path.exists(one) else one for one in key]  # noqa: PTH110
    return Evidence(
        *(sys.stdin.buffer if export == "-" else export for export in exports),
        key=[*map(parse_key, texts)],
        kept=parse_head(_text_of(kept)) if kept else None,
    )


def tell_of_signer(verified: Verified) -> None:
    if not verified.signer_checked:
        signers = ", ".join(verified.signers)
        warn(f"the signer is unchecked: anyone could have made the key {signers}; give --key")
    if verified.other_keys:
        warn(f"the key has changed: {', '.join(verified.other_keys)} also signed for this ledger")


def plain(record: object) -> Any:
    return json.loads(to_json(record))


@click.command()
@output_option
@format_option
@click.option("--since", metavar="SEQ|TIME", help="Start here, with the state before it.")
@click.option("--until", metavar="SEQ|TIME", help="Stop here.")
@click.option("--pod", help="A UID, or namespace/name. Any filter makes the export partial.")
@click.option("--name", help="A pod's name, in any namespace.")
@click.option("--namespace")
@click.option("--kind", multiple=True)
@click.option("--cpu", type=int)
@click.option("--numa", type=int)
@click.option("--actor")
@on_node()
def export(
    client: "Client", output: str, file_format: str | None, as_json: bool, **query: Any
) -> None:
    """Write the history to a file: JSON Lines to `verify` anywhere, or CSV or Parquet."""
    write_export(client.stream("/v1/export", **query), output, file_format, as_json)


def write_export(
    chunks: Iterator[bytes], output: str, file_format: str | None, as_json: bool, **more: object
) -> None:
    path = Path(output)
    ending = Path(output.lower().removesuffix(".gz")).suffix[1:]
    file_format = file_format or (ending if ending in MEDIA_TYPES else "jsonl")
    frame, chunks = converted(chunks, "jsonl")
    if output == "-" or (path.exists() and not path.is_file()):
        with click.open_file(output, "wb") as stream:
            if stream.isatty():
                stream.writelines(_for_a_terminal(chunks, file_format))
            else:
                stream.writelines(converted(_with_progress(chunks, frame), file_format)[1])
    else:
        check_apart(path)
        chunks = replacing(path, frame, _with_progress(chunks, frame), file_format)
        with whole_file(path.resolve(), overwrite=True) as partial:
            save(converted(chunks, file_format)[1], partial, path)
    if output != "-" and as_json:
        print_json(plain(frame) | more)
    elif output != "-":
        some = "some of " if frame.partial and frame.first <= frame.last else ""
        say(f"Wrote {output}: {some}{_events(frame)} of {frame.node}")
    if frame.partial:
        warn("this export is partial, so it is not signed and will not verify")


@click.command()
@on_node()
def head(client: "Client", as_json: bool) -> None:
    """Print the signed head and the public key, to keep off the node."""
    print_json(client.get("/v1/head"))


@click.command()
@on_exports
@on_node(required=False)
def verify(client: "Client | None", export: Sequence[str], as_json: bool, **trusted: Any) -> None:
    """Check each EXPORT, and that they join up; or a node's log. Exits 1 unless all is sound."""
    if not client and not export:
        raise click.UsageError("give an export, --db FILE or --server URL")
    try:
        found = evidence_of([client.lines("/v1/export")] if client else export, **trusted).verify()
    except LedgerError as error:
        # A server's answer has the code, but not the class.
        if error.code != Damaged.code and "line" not in error.numbers:
            raise
        if as_json:
            print_json({"sound": False, "detail": str(error), **error.numbers})
        warn(": ".join(filter(None, [error.numbers.get("file"), str(error)])), "not sound")
        raise SystemExit(1) from None
    if as_json:
        print_json({"sound": True, **plain(found)})
        return
    say(f"Sound: {_events(found)} of {found.node}, log {found.log_id}")
    say(f"Head: {found.head}")
    trusted_key = "the key given" if trusted["key"] else "the kept head's key"
    checked = trusted_key if found.signer_checked else "unchecked"
    say(f"Signer: {', '.join(found.signers)} ({checked})")
    if found.facts:
        say(f"Facts, which the rules do not bind: {found.facts}")
    tell_of_signer(found)


def _events(span: Frame | Verified) -> str:
    if span.first > span.last:
        return f"no events, only the state after event {span.last}"
    return f"events {span.first} to {span.last}"


def _text_of(path: Path) -> str:
    content = path.read_bytes()
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeError:
        raise Invalid(f"{path} is not text") from None


def _for_a_terminal(chunks: Iterator[bytes], file_format: str) -> Iterator[bytes]:
    if file_format == "parquet":
        raise Invalid("Parquet is not for a terminal; give -o FILE")
    for text in codecs.iterdecode(converted(chunks, file_format)[1], "utf-8", "backslashreplace"):
        yield "\n".join(map(safe, text.replace("\r\n", "\n").split("\n"))).encode()


def _with_progress(chunks: Iterator[bytes], frame: Frame) -> Iterator[bytes]:
    hidden, lines = not sys.stderr.isatty(), frame.last - frame.first + 3
    with click.progressbar(length=lines, label="Exporting", file=sys.stderr, hidden=hidden) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(chunk.count(b"\n"))
        bar.update(lines)
