"""A child's peak memory starts at its parent's, so whatever is large runs in a new process."""

import pkgutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any


def apart(function: str, *arguments: object) -> Any:
    """Call this package's `module:function`, which only the new process imports."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call, function, *arguments).result()


def _call(function: str, *arguments: object) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{function}")(*arguments)
