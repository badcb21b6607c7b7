"""Holding recorded commits to the store's rules, by having the store settle them again."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ..store.accounts import Accounts
from ..store.affinity import Indexed
from ..store.commit import is_change, settle
from ..store.decisions import NEVER, Configure, Event
from ..store.errors import Damaged, Invalid, NotFound, Unsafe


def indexed(accounts: Accounts) -> Accounts:
    """Make accounts fit to settle a whole log in: no term is then tried against every pod."""
    accounts.allocations = Indexed(accounts.allocations)
    return accounts


def resettle(
    accounts: Accounts, commit: Sequence[Event], each_step: Callable[[], None] | None = None
) -> None:
    """Apply a commit, or raise `Damaged` with the seq of a decision that the store would reject."""
    done = 0
    while done < len(commit):
        if each_step:
            each_step()
        event = commit[done]
        if type(event) is Configure:  # A restored log takes a new id, which no policy can give it.
            accounts.config = replace(accounts.config, log_id=event.log_id)
        try:
            settled = settle(accounts, _step(commit, done), event.time)
        except (Invalid, NotFound, Unsafe) as error:
            raise bad_event(event.seq, f"breaks a rule: {error}") from None
        recorded = commit[done : done + len(settled)]
        if not settled or (settled != recorded and _bare(settled) != _bare(recorded)):
            fault = "is not what the store would have recorded for its decision"
            raise bad_event(event.seq, fault)
        done += len(settled)
    accounts.advance(commit)


def _step(commit: Sequence[Event], start: int) -> Sequence[Event]:
    """One decision, or the moves and resizes of different pods that took effect together."""
    end, pods = start, set()
    while end < len(commit) and is_change(commit[end]):
        pod = commit[end].pod
        if (uid := pod.uid if pod else None) in pods:
            break
        pods.add(uid)
        end += 1
    return commit[start : max(end, start + 1)]


def _bare(events: Sequence[Event]) -> list[Event]:
    """The events that the store adds to a decision are not stamped yet."""
    return [replace(e, reason="", seq=0, time=NEVER, actor="", more=0, hash="") for e in events]


def bad_event(seq: int, fault: str) -> Damaged:
    return Damaged(f"event {seq} {fault}", numbers={"seq": seq})
