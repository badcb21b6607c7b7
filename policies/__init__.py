"""Pure functions from a state to decisions. Like anyone's, they run in `Ledger.decide`."""

from .moves import Relocation, rebalance
from .placement import place
from .pools import reclaim
from .resizing import resize

__all__ = ["Relocation", "place", "rebalance", "reclaim", "resize"]
