"""The logs' parts and events, their sources and faults, and the views for people."""

from typing import Any

from alembic import op
from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    ForeignKey,
    Identity,
    Integer,
    LargeBinary,
    SmallInteger,
    Text,
    text,
)

revision = "0001"
down_revision = None

SCHEMA, TIME, NAME = "numaledger", DateTime(timezone=True), Text(collation="C")

# PostgreSQL cannot turn \u0000 into text. Escaped backslashes go first, lest one start a match.
HISTORY = r"""
CREATE VIEW numaledger.history AS
SELECT node, log_id, part, seq, time, kind, actor, namespace, name, uid, cpus, numa_nodes,
       event ->> 'reason' AS reason, event
FROM numaledger.events
JOIN numaledger.parts ON parts.id = events.part,
LATERAL (
    SELECT replace(replace(convert_from(body, 'UTF8'), E'\\\\', E'\\u005c'),
                   E'\\u0000', E'\\ufffd')::json AS event
) AS parsed
"""
LOGS = """
CREATE VIEW numaledger.logs AS
SELECT node, log_id, id AS part, first, last, first > 1 AND follows IS NULL AS gap, follows,
       CASE
           WHEN id IN (
               SELECT part FROM numaledger.faults WHERE accepted IS NULL AND code <> 'claimed'
           ) THEN 'flagged'
           WHEN NOT open OR sources.part <> id THEN 'ended'
           WHEN due < now() - interval '10 minutes' THEN 'unvisited'
           WHEN error IS NOT NULL THEN 'failing'
           WHEN parts.announced > last THEN 'behind'
           ELSE 'current'
       END AS state,
       began, signed, key, source, CASE WHEN sources.part = id THEN error END AS error
FROM numaledger.parts
LEFT JOIN numaledger.sources ON sources.name = parts.source
"""


def upgrade() -> None:
    op.create_table(
        "parts",
        Column("id", Integer, Identity(), primary_key=True),
        *_required(NAME, "log_id", "node", "key", "source"),
        *_required(BigInteger(), "first", "last", "announced"),
        *_required(TIME, "began", "signed"),
        *_required(Boolean(), "open", "failed"),
        Column("ended", TIME),
        *_required(LargeBinary(), "head", "signed_name"),
        Column("follows", Integer, ForeignKey("numaledger.parts.id")),
        Column("start", LargeBinary),
        Column("opening", LargeBinary),
        schema=SCHEMA,
    )
    op.create_table(
        "events",
        Column("seq", BigInteger, nullable=False),
        *_required(TIME, "time"),
        Column("part", Integer, nullable=False),  # A foreign key would be checked for each row.
        *_required(NAME, "kind", "actor"),
        *(Column(name, NAME) for name in ("namespace", "name", "uid")),
        *_required(ARRAY(SmallInteger), "cpus", "numa_nodes"),
        *_required(LargeBinary(), "body"),
        schema=SCHEMA,
    )
    op.create_primary_key("events_pkey", "events", ["part", "seq"], schema=SCHEMA)
    op.create_table(
        "sources",
        Column("name", NAME, primary_key=True),
        *_required(TIME, "due", "caught_up"),
        Column("part", Integer),
        Column("error", Text),
        schema=SCHEMA,
    )
    op.create_table(
        "faults",
        Column("id", Integer, Identity(), primary_key=True),
        *_required(NAME, "source", "code", "log_id", "key", "detail"),
        *_required(TIME, "found", "until"),
        Column("since", TIME),
        Column("part", Integer),
        Column("head", LargeBinary),
        Column("accepted", TIME),
        Column("accepted_by", Text),
        schema=SCHEMA,
    )
    for column in "node", "follows":
        _index("parts", column)
    _index("parts", "log_id", "id")
    _index("parts", "log_id", unique=True, postgresql_where=text("open"))
    for columns in ("time",), ("uid",), ("name",), ("actor",), ("namespace", "time"):
        _index("events", *columns)
    _index("events", "kind", "time", postgresql_where=text("kind NOT IN ('allocate', 'release')"))
    unaccepted = text("accepted IS NULL")
    _index("faults", "source", "code", "log_id", unique=True, postgresql_where=unaccepted)
    for view in HISTORY, LOGS:
        op.get_bind().exec_driver_sql(view)


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _index(table: str, *columns: str, **options: Any) -> None:
    op.create_index("_".join([table, *columns]), table, columns, schema=SCHEMA, **options)
