"""Every state that a node was in, one after another."""

from collections.abc import Iterable, Iterator

from ..store.decisions import Event
from ..store.folding import fold
from ..store.state import State


def commits(events: Iterable[Event]) -> Iterator[list[Event]]:
    """The events of a commit take effect together. Any that lack its last one are left out."""
    commit = []
    for event in events:
        commit.append(event)
        if not event.more:
            yield commit
            commit = []


def walk(state: State, events: Iterable[Event]) -> Iterator[tuple[list[Event], State]]:
    """Each commit among the events that follow a state, with the state after it."""
    for commit in commits(events):
        state = State(fold(state._accounts.copy(), commit))
        yield commit, state
