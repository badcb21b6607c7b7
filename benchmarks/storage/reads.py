"""Contests in reading a whole log: into the node's state, and out as it is stored."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import TypeVar

from eventsourcing.persistence import Notification
from eventsourcing.system import NotificationLogReader

from benchmarks.storage import sourced
from benchmarks.storage.race import OURS, Contest, Contestant, Contests, Steps, Stopwatch, check
from benchmarks.storage.work import Work, holdings_of
from numaledger import Ledger
from numaledger.audit import export

Result = TypeVar("Result")


def contests(work: Work) -> Contests:
    held, count = work.holdings(), 1 + len(work.decisions)

    def reading(
        read: Callable[[], Result], summary: Callable[[Result], object], expected: object
    ) -> Contestant:
        def steps(watch: Stopwatch) -> Steps:
            for _ in range(work.turns):
                with watch:
                    result = read()
                check("what was read", summary(result), expected)
                del result  # Freeing it is no part of the next turn.
                yield

        return steps

    with ExitStack() as stack:
        ledger = stack.enter_context(Ledger.open(work.history))
        replays = {OURS: reading(ledger.replay, holdings_of, held)}
        exports = {OURS: reading(lambda: list(export(ledger)), decision_lines, work.lines)}
        for name, transcoder in sourced.TRANSCODERS.items():
            app = stack.enter_context(sourced.application(work.path("events.db"), transcoder))
            node = sourced.Node()
            app.commit(node, map(sourced.fields_of, work.plain))
            get = partial(app.repository.get, node.id)
            replays[name] = reading(get, sourced.Node.holdings, held)
            exports[name] = reading(partial(read_log, app), ids, list(range(1, count + 1)))
        yield Contest(f"Replay of {count:,} events", 1, replays)
        yield Contest(f"Export of {count:,} events", 1, exports)


def decision_lines(chunks: list[bytes]) -> list[bytes]:
    """An export without its frame, and the event that describes the machine."""
    return b"".join(chunks).splitlines()[2:-1]


def read_log(app: sourced.Nodes) -> list[Notification]:
    """The stored bytes, neither decoded nor checked."""
    reader = NotificationLogReader(app.notification_log, sourced.SECTION)
    return list(chain.from_iterable(reader.select(start=1)))


def ids(notifications: list[Notification]) -> list[int]:
    return [notification.id for notification in notifications]
