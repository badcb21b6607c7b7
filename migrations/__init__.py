"""Alembic revisions of the ledger's schema. Opening a ledger applies the ones that it lacks."""

import threading
from pathlib import Path

from sqlalchemy import Connection

# Listed here so that opening an up-to-date ledger need not import Alembic, which is slow.
REVISIONS = ("0001",)
APPLICATION_ID = int.from_bytes(b"NUML")
_upgrading = threading.Lock()  # Alembic keeps the connection in use in a global.


def upgrade(connection: Connection) -> None:
    """Bring the schema up to date, inside the caller's transaction."""
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _upgrading:
        command.upgrade(settings, "head")
