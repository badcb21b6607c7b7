"""Keeping the ledger's settings true to the machine: CPU hotplug, and the kubelet's reservation."""

import logging
from contextlib import suppress
from pathlib import Path

from ..store.cpuset import CpuSet
from ..store.errors import LedgerError
from ..store.ledger import Ledger
from ..store.topology import Topology
from .adoption import reservation
from .checkpoint import inspect_checkpoint

log = logging.getLogger(__name__)


class Machine:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._sysfs = ledger, ledger.state.config.sysfs
        self._switches = Path(self._sysfs, "devices/system/cpu/online")
        self._recorded: str | None = ""

    @property
    def has_changed(self) -> bool:
        return self._online() != self._recorded

    def notice_hotplug(self, sweep: bool) -> None:
        """A CPU's files appear one by one, so the machine is read again until the next sweep."""
        if (online := self._online()) != self._recorded:
            self._ledger.configure(topology=Topology.from_sysfs(self._sysfs))
            self._recorded = online if sweep else None

    def adopt_reservation(self, kubelet_dir: Path, given: CpuSet | None) -> None:
        if not (checkpoint := inspect_checkpoint(kubelet_dir)[0]):
            return
        try:
            settings = reservation(self._ledger.state, checkpoint, given)
            self._ledger.configure(reason="as the kubelet has it", **settings)
        except LedgerError as error:
            log.warning("cannot record the kubelet's reservation: %s", error)

    def _online(self) -> str:
        with suppress(OSError):
            return self._switches.read_text()
        return ""
