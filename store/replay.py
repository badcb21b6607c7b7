"""From the log to the accounts at any seq, by way of snapshots."""

import msgspec

from . import chain, tables
from .accounts import Accounts, Snapshot
from .cache import Cache
from .commit import is_change
from .decisions import Configure
from .folding import fold, skim
from .log import Log
from .records import decoder, to_json

SNAPSHOT_EVERY = 1024
SKIM_FROM = 512  # In fewer events, most pods stay.


class Replayer:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._snapshots = Cache(log.database, tables.snapshots)

    def from_start(self, seq: int) -> Accounts:
        if base := self._log.base():
            if seq < base.seq:
                raise self._log.pruned(f"event {seq}")
            return self.forward(Accounts(base), seq)
        first = next(self._log.events(1, 1))
        if not isinstance(first, Configure):
            raise chain.damaged(1, "does not describe the machine")
        return self.forward(Accounts.before(first), seq)

    def at(self, seq: int) -> Accounts:
        """From the latest sound snapshot. Bad and missing ones on the way are made again."""
        accounts, bad = self._nearest(seq)
        missing = range(accounts.seq + SNAPSHOT_EVERY, seq - SNAPSHOT_EVERY, SNAPSHOT_EVERY)
        for due in bad or missing:
            self._snapshots.repair({due: to_json(self.forward(accounts, due).snapshot())})
        return self.forward(accounts, seq)

    def catch_up(self, known: Accounts, seq: int) -> Accounts:
        far = seq - known.seq > 2 * SNAPSHOT_EVERY
        return self.at(seq) if far else self.forward(known.copy(), seq)

    def forward(self, accounts: Accounts, seq: int) -> Accounts:
        """Change these accounts into those at `seq`."""
        if seq - accounts.seq > SKIM_FROM:
            return skim(accounts, self._log.chunks(accounts.seq + 1, seq))
        return fold(accounts, list(self._log.events(accounts.seq + 1, seq)))

    def end_of_step(self, seq: int) -> int:
        """Moves that took effect together have no state between them."""
        if seq == self._log.floor():
            return seq
        event = next(self._log.events(seq, seq))
        if is_change(event):
            for following in self._log.events(seq + 1, seq + event.more):
                if not is_change(following):
                    break
                seq = following.seq
        return seq

    def committed(self, before: int, accounts: Accounts) -> None:
        """Take a snapshot if one is due, while holding the lock."""
        if accounts.seq // SNAPSHOT_EVERY > before // SNAPSHOT_EVERY:
            self._snapshots.save({accounts.seq: to_json(accounts.snapshot())})

    def _nearest(self, seq: int) -> tuple[Accounts, list[int]]:
        """The latest sound start for `seq`, and the seqs of the bad snapshots after it."""
        bad: list[int] = []
        floor = self._log.floor()
        while (start := self._snapshots.latest(seq)) > floor:
            if accounts := self._load(start):
                return accounts, bad[::-1]
            bad.append(start)
            seq = start - 1
        return self.from_start(min(seq, floor) or 1), bad[::-1]

    def _load(self, seq: int) -> Accounts | None:
        try:
            snapshot = decoder(Snapshot).decode(self._snapshots.read(seq, seq).get(seq, b""))
        except msgspec.DecodeError:
            return None
        return Accounts(snapshot) if snapshot.head.encode() == self._log.hash_at(seq) else None
