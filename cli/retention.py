"""`numaledger prune`, `backup`, `restore` and `salvage`, which work on the ledger's file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ..audit import retention
from ..store import recovery
from ..store.ledger import Ledger
from ..store.state import State
from ..store.times import parse_moment
from .exports import evidence_of, on_exports, plain, tell_of_signer
from .options import FILE, json_option, with_date
from .output import print_json, say, warn

db_option = click.option("--db", type=FILE, required=True, help="A ledger on this machine.")


@click.command()
@db_option
@click.option("--until", required=True, metavar="SEQ|TIME", help="The last to go, such as 90d.")
@click.option("-o", "--archive", type=FILE, required=True, help="A new file for those events.")
@json_option
def prune(db: Path, until: str, archive: Path, as_json: bool) -> None:
    """Move old events into a signed archive. They are deleted only once it has been verified."""
    last = parse_moment(with_date(until), end=True)
    with Ledger.open(db) as ledger:
        archived = retention.prune(ledger, last, archive)
    if as_json:
        print_json(archived and plain(archived))
    elif not archived:
        say("No event in the log is that old, so no archive was written")
    else:
        say(f"Moved events {archived.first} to {archived.last} into {archive}")


@click.command()
@db_option
@click.option("-o", "--output", type=FILE, required=True, help="A new file.")
@json_option
def backup(db: Path, output: Path, as_json: bool) -> None:
    """Copy a ledger, even while it is in use, and check the copy."""
    with Ledger.open(db) as ledger:
        state = recovery.backup(ledger, output)
    _report(state, f"Wrote {output}, up to event {state.seq}", as_json)


@click.command()
@on_exports
@db_option
@json_option
def restore(db: Path, export: Sequence[str], as_json: bool, **trusted: Any) -> None:
    """Make a new ledger from a backup, or from exports that join up. Its log has a new id."""
    if not export:
        raise click.UsageError("give a backup, or one or more exports")
    if len(export) == 1 and _is_backup(Path(export[0])):
        if any(trusted.values()):
            raise click.UsageError("a backup is not signed; `numaledger verify --db` checks one")
        state = recovery.restore_backup(export[0], db)
    else:
        state = retention.restore(evidence := evidence_of(export, **trusted), db)
        tell_of_signer(evidence.verified())
    said = f"Restored {db} up to event {state.seq - 1}; it goes on as log {state.config.log_id}"
    _report(state, said, as_json)
    if not Path(key := f"{db.resolve()}.key").exists():
        warn(
            f"to keep the signing key, copy the old ledger's .key file to {key} before its first "
            "export or head. Otherwise it makes a new key, and `verify` needs --key for each",
            "note",
        )


@click.command()
@db_option
@json_option
def salvage(db: Path, as_json: bool) -> None:
    """Keep a damaged ledger aside, and go on from its last sound event. Stop its users first."""
    state, damage, original = recovery.salvage(db)
    part = f"Event {damage.seq}" if damage.seq else "A part of the file that holds no event"
    said = (
        f"{part} was damaged. {db} goes on after event {state.seq - 1}, as log "
        f"{state.config.log_id}. Anything decided later is only in the original, {original}"
    )
    _report(state, said, as_json, damaged=damage.seq, original=str(original))


def _is_backup(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _report(state: State, said: str, as_json: bool, **more: object) -> None:
    if as_json:
        print_json({"log_id": state.config.log_id, "seq": state.seq, "head": state.head, **more})
    else:
        say(said)
