"""Alembic revisions of the fleet's schema. A collector applies the ones that it lacks."""

from pathlib import Path

from sqlalchemy import Connection

# Listed here so that using an up-to-date database need not import Alembic, which is slow.
REVISIONS = ("0001",)
SCHEMA = "numaledger"


def upgrade(connection: Connection) -> None:
    """Bring the schema up to date, inside the caller's transaction."""
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection, "schema": SCHEMA})
    settings.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(settings, "head")
