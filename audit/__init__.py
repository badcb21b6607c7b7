"""Taking the history away, and checking it without the node."""

from .exporting import export, signed_head
from .verifying import Evidence, read_export, verify

__all__ = ["Evidence", "export", "read_export", "signed_head", "verify"]
