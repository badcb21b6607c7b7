"""Taking the history away, and checking it without the node."""

from .exporting import export
from .reading import read_export, verify

__all__ = ["export", "read_export", "verify"]
