"""The names of the fleet's tables and columns, as the migrations leave them."""

from sqlalchemy import TableClause, column, table

from .migrations import SCHEMA


def _table(name: str, columns: str) -> TableClause:
    return table(name, *map(column, columns.split()), schema=SCHEMA)


# An unbroken run of one log under one key. `last` is the cursor, and `head` signs it. Unless
# `first` is 1, `start` signs the `opening` state, and `follows` is any part with the event before.
# `signed` is how far the head vouches, and `announced` the highest seq that the node has signed.
# `failed` tells of its last visit, and `ended` is when its source went on to another part.
parts = _table(
    "parts",
    "id log_id node key source first last announced began signed open failed ended head "
    "signed_name follows start opening",
)
# `body` is the event as its node stored it. The other columns are only for finding it.
events = _table("events", "part seq time kind actor namespace name uid cpus numa_nodes body")
# A node or URL to visit. Until it has been caught up with, `caught_up` is when it was first seen.
sources = _table("sources", "name due caught_up part error")
# From `since` to `until`, a fault leaves its part in doubt even once it is accepted.
faults = _table(
    "faults", "id source code log_id key detail found since until part head accepted accepted_by"
)
logs = _table("logs", "node log_id part first last gap follows state began signed key source error")
version = _table("alembic_version", "version_num")


def stored(text: str) -> str:
    """PostgreSQL's text cannot hold NUL. No two texts are stored alike."""
    return text.replace("\\", "\\\\").replace("\0", "\\0")


def original(text: str) -> str:
    return "\\".join(piece.replace("\\0", "\0") for piece in text.split("\\\\"))
