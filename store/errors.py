"""The ways in which a call can fail, each with a stable code that the REST API passes on."""

from collections.abc import Mapping
from typing import Any


class LedgerError(Exception):
    """Any failure that numaledger reports on purpose. `numbers` holds the figures behind it."""

    code = "error"

    def __init__(
        self, message: str, code: str | None = None, numbers: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.numbers = dict(numbers or {})


class Invalid(LedgerError, ValueError):
    """The input is malformed, contradictory or past a limit."""

    code = "invalid"


class NotFound(LedgerError, LookupError):
    """No such pod, or no such moment in the log."""

    code = "not_found"


class Pruned(NotFound):
    """That part of the log is now only in an archive. `numbers` has the `first` seq left."""

    code = "pruned"


class Refused(LedgerError):
    """A policy found no way to meet a request."""

    code = "refused"


class Unsafe(LedgerError):
    """A commit would break one of the store's rules, so none of it was written."""

    code = "unsafe"


class Stale(LedgerError):
    """The node changed after the seq that the caller decided on."""

    code = "stale"


class Busy(LedgerError):
    """Another writer held the lock for longer than the caller would wait."""

    code = "busy"


class PolicyFailed(LedgerError):
    """A third party's policy could not be loaded, or raised an error of its own."""

    code = "policy_failed"


class StorageFailed(LedgerError):
    """The disk refused a read or a write. After a write, the outcome is unknown."""

    code = "storage_failed"


class Damaged(LedgerError):
    """The log is not as it was written. `seq` is the first bad event, where that is known."""

    code = "damaged"

    @property
    def seq(self) -> int | None:
        return self.numbers.get("seq")


class NotALedger(LedgerError):
    """The file is missing, or is something else."""

    code = "not_a_ledger"


class NewerVersion(LedgerError):
    """The file was written by a later numaledger."""

    code = "newer_version"
