"""The keys that have signed for a ledger, so that a new one cannot pass for the first."""

from collections.abc import Iterable
from contextlib import suppress

from sqlalchemy import insert, select

from .database import Database, sql
from .errors import LedgerError
from .ledger import Ledger
from .tables import signers

_ALL = sql(select(signers).order_by(signers.c.fingerprint))
_ADD = sql(insert(signers).prefix_with("OR IGNORE"))


def known_signers(database: Database) -> list[str]:
    return [row[0] for row in database.read(_ALL) if type(row[0]) is str]


def note_signers(database: Database, fingerprints: Iterable[str]) -> None:
    database.write((_ADD, [(fingerprint,) for fingerprint in fingerprints]))


def other_signers(ledger: Ledger, fingerprint: str) -> tuple[str, ...]:
    """Note this key, and give the others. If a writer has the lock, it is noted the next time."""
    database = ledger._database
    if fingerprint not in (known := known_signers(database)):
        with database.lock_if_free() as locked, suppress(LedgerError):
            if locked:
                note_signers(database, [fingerprint])
    return tuple(other for other in known if other != fingerprint)
