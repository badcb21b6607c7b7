"""Moving the start of a log into an archive, and making a ledger from archives again."""

from contextlib import suppress
from datetime import datetime
from os import PathLike
from pathlib import Path

from ..store import pruning, recovery
from ..store.errors import Damaged, Invalid, NotFound
from ..store.files import check_apart, flush, whole_file
from ..store.ledger import Ledger
from ..store.state import State
from .exporting import export, signed_head
from .saving import save
from .stretch import bounds
from .verifying import Evidence, Verified
from .walk import accounts_of


def prune(ledger: Ledger, until: int | datetime, archive: str | PathLike[str]) -> Verified | None:
    """Archive the events up to a moment, check the archive, and only then delete them.

    If it is killed at any point, the same call finishes the job. None if no event is that old.
    """
    archive = Path(archive)
    check_apart(archive)
    if recovery.is_copy(ledger):
        raise Invalid(f"{ledger.path} is a backup or a copy, which stays whole; prune the ledger")
    pruning.sweep(ledger)
    try:
        first, last = ledger.first, bounds(ledger, None, until).closing.seq
    except NotFound:
        if isinstance(until, datetime):  # The log starts later.
            return None
        raise
    if not archive.exists():
        if last < first:
            return None
        with whole_file(archive) as partial:
            save(export(ledger, first, last), partial, archive)
            partial.chmod(0o400)
            verified, state = _checked(ledger, partial)
    else:
        verified, state = _resumed(ledger, archive, last)
        flush(archive.parent)
    if verified.last >= first:
        pruning.cut(ledger, verified.first, state)
        pruning.sweep(ledger)
    return verified


def restore(evidence: Evidence, target: str | PathLike[str]) -> State:
    """A new log that goes on from exports. Unless all of them are sound, no file appears."""
    base = accounts_of(evidence.opening).snapshot() if evidence.opening else None

    def signers() -> list[str]:
        verified = evidence.verified()
        return [*verified.signers, *verified.other_keys]

    return recovery.restore(
        target, base, evidence.lines(), "restored from an export", None, signers
    )


def _checked(ledger: Ledger, archive: Path) -> tuple[Verified, State]:
    evidence = Evidence(archive, key=signed_head(ledger).fingerprint)
    verified = evidence.verify()
    if evidence.closing != ledger.state_at(verified.last):
        raise Damaged(f"the archive does not end with the ledger's state at seq {verified.last}")
    return verified, evidence.closing


def _resumed(ledger: Ledger, archive: Path, last: int) -> tuple[Verified, State]:
    """The archive of a prune that was killed, before its cut or after."""
    with suppress(Damaged, NotFound):
        verified, state = _checked(ledger, archive)
        uncut = verified.first == ledger.first and verified.last <= last
        if uncut or verified.last == last == ledger.first - 1:
            return verified, state
    raise Invalid(f"{archive} exists, and is not the archive of this prune; choose another name")
