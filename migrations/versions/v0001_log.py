"""The log, the state that it starts from, its idempotency keys, its signers and its caches."""

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "events",
        Column("seq", Integer, primary_key=True),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_table(
        "idempotency_keys",
        Column("actor", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("fingerprint", Text, nullable=False),
        Column("first_seq", Integer, nullable=False),
        Column("last_seq", Integer, nullable=False),
    )
    op.create_table("signers", Column("fingerprint", Text, primary_key=True))
    for checksummed in ("base", "snapshots", "summaries"):
        op.create_table(
            checksummed,
            Column("seq", Integer, primary_key=True),
            Column("checksum", Integer, nullable=False),
            Column("body", LargeBinary, nullable=False),
        )
