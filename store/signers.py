"""The keys that have signed for a ledger, so that a new one cannot pass for the first."""

from contextlib import suppress

from sqlalchemy import insert, select

from .database import sql
from .errors import LedgerError
from .ledger import Ledger
from .tables import signers

_ALL = sql(select(signers).order_by(signers.c.fingerprint))
_ADD = sql(insert(signers).prefix_with("OR IGNORE"))


def other_signers(ledger: Ledger, fingerprint: str) -> tuple[str, ...]:
    """Note this key, and give the others. If a writer has the lock, it is noted the next time."""
    database = ledger._database
    known = [row[0] for row in database.read(_ALL)]
    if fingerprint not in known:
        with database.lock_if_free() as locked, suppress(LedgerError):
            if locked:
                database.write((_ADD, [(fingerprint,)]))
    return tuple(other for other in known if other != fingerprint)
