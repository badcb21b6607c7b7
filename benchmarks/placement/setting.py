"""What every part shares: the demand, the empty machine, and Markdown tables."""

from numaledger import State, Topology
from numaledger.store.request import NumaMode

MODES: tuple[NumaMode, ...] = ("single", "prefer")
LOAD = 0.8
PODS = 200  # On a crowded node.

Targets = dict[str, bool]  # Whether each was met.


def empty(topology: Topology) -> State:
    return State.empty(topology, reserved=topology.cores[0])


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*values: object) -> None:
    print("|", " | ".join(map(str, values)), "|", flush=True)
