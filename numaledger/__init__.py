"""An event-sourced CPU and NUMA allocation store for Kubernetes nodes."""

from typing import TYPE_CHECKING

from .store.allocation import Allocation
from .store.calls import Commit
from .store.cpuset import CpuSet
from .store.decisions import (
    Allocate,
    Configure,
    Event,
    Move,
    Observe,
    Reclaim,
    Refuse,
    Release,
    Resize,
)
from .store.errors import (
    Busy,
    Damaged,
    Invalid,
    LedgerError,
    NewerVersion,
    NotALedger,
    NotFound,
    PolicyFailed,
    Pruned,
    Refused,
    Stale,
    StorageFailed,
    Unsafe,
)
from .store.packing import pack
from .store.request import Container, Request
from .store.selectors import Expression, Pod, Term
from .store.state import State
from .store.topology import NumaNode, Topology

if TYPE_CHECKING:
    from .store.ledger import Ledger
else:

    def __getattr__(name: str) -> object:
        """`Ledger` brings SQLAlchemy, which policies and REST clients need not wait for."""
        if name != "Ledger":
            raise AttributeError(f"module 'numaledger' has no attribute {name!r}")
        from .store.ledger import Ledger

        return Ledger


__all__ = [
    "Allocate", "Allocation", "Busy", "Commit", "Configure", "Container", "CpuSet", "Damaged",
    "Event", "Expression", "Invalid", "Ledger", "LedgerError", "Move", "NewerVersion", "NotALedger",
    "NotFound", "NumaNode", "Observe", "Pod", "PolicyFailed", "Pruned", "Reclaim", "Refuse",
    "Refused", "Release", "Request", "Resize", "Stale", "State", "StorageFailed", "Term",
    "Topology", "Unsafe", "pack",
]  # fmt: skip
