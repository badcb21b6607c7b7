"""What a node's long-running commands do first: make the ledger, or record what has changed."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ..store.errors import Invalid, NotALedger
from ..store.ledger import Ledger
from ..store.topology import Topology
from .output import warn

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def prepare(db: Path, sysfs: Path | None, settings: dict[str, Any]) -> None:
    try:
        ledger = Ledger.open(db)
    except NotALedger:  # `create` takes a missing or empty file, and refuses any other.
        machine = _machine(sysfs or Path("/sys"))
        ledger = _create(db, machine | {"reserved": machine["topology"].cores[0]} | settings)
    with ledger:
        # The machine is recorded first, so that it is on record even if the settings are refused.
        if source := sysfs or ledger.state.config.sysfs:
            ledger.configure(**_machine(Path(source)))
        else:
            warn(f"{db} was not made from a sysfs, so its machine stays as it is; see --sysfs")
        ledger.configure(**settings)
        for causes in ledger.state.degraded.values():
            warn("; ".join(causes), "degraded")


def _create(db: Path, settings: dict[str, Any]) -> Ledger:
    try:
        return Ledger.create(db, **settings)
    except Invalid as error:
        if error.code != "exists":
            raise
        return Ledger.open(db)  # A server and an agent started together, and the other was first.


def _machine(sysfs: Path) -> dict[str, Any]:
    boot_id = ""
    with suppress(OSError):
        boot_id = BOOT_ID.read_text().strip()
    topology = Topology.from_sysfs(sysfs)
    return {"topology": topology, "boot_id": boot_id, "sysfs": str(sysfs.absolute())}
