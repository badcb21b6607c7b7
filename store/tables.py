"""The schema that the migrations lead to."""

from sqlalchemy import Column, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()

events = Table(
    "events",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("actor", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("first_seq", Integer, nullable=False),
    Column("last_seq", Integer, nullable=False),
)

signers = Table("signers", metadata, Column("fingerprint", Text, primary_key=True))

# `base` is no cache: in a pruned log, its one row is the state that the first event follows.
base, snapshots, summaries = (
    Table(
        name,
        metadata,
        Column("seq", Integer, primary_key=True),
        Column("checksum", Integer, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
    for name in ("base", "snapshots", "summaries")
)
