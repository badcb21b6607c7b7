"""Going through a log commit by commit, from a state."""

from collections.abc import Iterable, Iterator

from ..store.accounts import Accounts
from ..store.decisions import Event
from ..store.state import State


def commits(events: Iterable[Event]) -> Iterator[list[Event]]:
    """The events of a commit take effect together. Any that lack its last one are left out."""
    commit = []
    for event in events:
        commit.append(event)
        if not event.more:
            yield commit
            commit = []


def accounts_of(state: State) -> Accounts:
    """A copy of a state's accounts, to fold commits into or to take a snapshot of."""
    return state._accounts.copy()
