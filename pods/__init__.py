"""Pod manifests and annotations, as plain data, translated into requests."""

from .manifests import MAX_FILE_BYTES, read_manifests
from .pod import is_finished
from .quantity import parse_quantity
from .translate import to_request

__all__ = ["MAX_FILE_BYTES", "is_finished", "parse_quantity", "read_manifests", "to_request"]
