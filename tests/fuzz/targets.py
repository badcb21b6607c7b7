"""Every fuzz target, by name."""

from tests.fuzz import evidence, node, typed
from tests.fuzz.target import Target

TARGETS = {
    name: found
    for module in (typed, evidence, node)
    for name, found in vars(module).items()
    if isinstance(found, Target)
}
