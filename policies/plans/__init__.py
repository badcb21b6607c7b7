"""Rebalancing plans: pure functions from a state and a goal to moves, for `rebalance` to make."""

from .fitting import fit
from .goals import consolidate, evacuate, isolate
from .plan import Plan
from .undoing import undo

__all__ = ["Plan", "consolidate", "evacuate", "fit", "isolate", "undo"]
