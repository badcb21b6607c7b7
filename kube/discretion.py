"""A refusal as the refused pod's owner may read it."""

import re

from ..store.selectors import Pod

STRANGER = "a pod in another namespace"
_POD = re.compile(
    r"(?<![\w./#+-])([\w-]+)/[\w.-]*\w"
    r"(?![\w=-]|\.\w| (?:In|NotIn|Exists|DoesNotExist)\b)"  # Or else it is a label's key.
    r"(?: \(UID [^)]*\)?)?"
)
_THEIR_TERM = re.compile(rf"({STRANGER} wants to be apart from \S+) \((?:[^()]|\([^()]*\)?)*\)?")


def discreet(message: str, reader: Pod) -> str:
    """Without the names, UIDs and terms of other namespaces' pods."""
    told = _POD.sub(lambda pod: pod[0] if pod[1] == reader.namespace else STRANGER, message)
    return _THEIR_TERM.sub(r"\1", told)
