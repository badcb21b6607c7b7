"""Finding a policy by name."""

import pkgutil
import sys
from pathlib import Path

from ..store.calls import Policy
from ..store.errors import PolicyFailed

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
