"""Loading what a command names: a policy, or a file of pods."""

import pkgutil
import sys
from pathlib import Path
from typing import IO

from ..store.calls import Policy
from ..store.errors import Invalid, PolicyFailed
from ..store.request import Request
from .output import warn

BUILT_IN = "numaledger.policies:place"


def load_policy(name: str) -> Policy:
    """`MODULE:FUNCTION`, from the installed packages or else the current folder."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        policy: Policy = pkgutil.resolve_name(name)
    except Exception as error:
        raise PolicyFailed(f"cannot load the policy {name}: {error!r}") from error
    if not callable(policy):
        raise PolicyFailed(f"{name} is not a function; name a policy as MODULE:FUNCTION")
    return policy


def read_requests(file: IO[bytes]) -> list[Request]:
    from ..pods import MAX_FILE_BYTES, read_manifests, to_request  # Slow to import.

    try:
        documents = read_manifests(file.read(MAX_FILE_BYTES + 1), on_skip=warn)
        return [to_request(document) for document in documents]
    except Invalid as error:
        raise Invalid(f"{getattr(file, 'name', 'input')}: {error}") from None
