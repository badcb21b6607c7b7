"""Rebalancing plans: pure functions from a state and a goal to moves, for `rebalance` to make."""

from .goals import consolidate, evacuate, fit, isolate
from .plan import Plan
from .undoing import undo

__all__ = ["Plan", "consolidate", "evacuate", "fit", "isolate", "undo"]
