"""The database's schema, users and failures."""

import subprocess
import sys

import pytest
from sqlalchemy import inspect

from numaledger.fleet import tables
from numaledger.fleet.database import Database
from numaledger.policies import place
from tests.builders import request
from tests.fleet.rig import command
from tests.fleet.tenants import apart
from tests.programs import environment

QUESTIONS = (
    "logs",
    "history",
    "where db",
    "export --node a",
    "audit separation shop bank --decisions-only",
)


def test_the_migrations_make_the_columns_that_the_code_names(fleet):
    database = Database(fleet.url, writer=True)
    database.migrate()
    with database.current() as connection:
        for table in tables.parts, tables.events, tables.sources, tables.faults, tables.logs:
            made = inspect(connection).get_columns(table.name, table.schema)
            assert {column["name"] for column in made} == {*table.c.keys()}
    database.close()


def test_a_question_makes_no_schema(fleet):
    assert "run `numaledger fleet collect`" in fleet("logs", status=1).stderr
    assert not fleet.sql("SELECT 1 FROM pg_namespace WHERE nspname = 'numaledger'")


def test_a_newer_schema_is_neither_read_nor_written(fleet, node):
    fleet.collect(node), fleet.sql("UPDATE numaledger.alembic_version SET version_num = '9999'")
    for result in fleet("history", status=1), fleet.collect(node.churn(1), status=1):
        assert "schema 9999; upgrade numaledger" in result.stderr
    assert len(fleet.lines()) == 7


def test_an_owner_collects_and_a_reader_asks(postgres, fleet, node, documented):
    apart(node).ledger.decide(place, request("db"))
    postgres.sql("CREATE USER collector PASSWORD 'p@ss/1'")
    url = postgres.new_database("OWNER collector")
    owner = url.replace("admin@", "collector:p%40ss%2F1@")
    fleet("collect", "--once", "--server", node.url, "--database", owner)
    postgres.sql(documented("CREATE USER"), url), postgres.sql("ALTER USER grafana PASSWORD 'r'")
    reader = {"NUMALEDGER_DATABASE": url.replace("admin@", "grafana@"), "PGPASSWORD": "r"}
    for question in QUESTIONS:
        assert fleet(*question.split(), **reader).stdout
    assert "permission denied" in fleet("accept", 1, status=1, **reader).stderr


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ada:hunter2@/postgres?host={}",
        "postgresql://ada@/postgres?host={}&password=hunter2",
        "postgresql://ada:hunter2@/postgres?host={}/absent",
        "postgresql://ada:x@hunter2@/postgres?host={}",
        "postgresql://ada:hunter2/x@/postgres?host={}",
        "postgresql://ada:hunter2%zz@/postgres?host={}",
        "postgresql://ada:hunter2@[/postgres",
        "postgresql://ada:hunter2/a?host={}",
        "postgresql://ada:hunter2?host={}",
        "mysql://ada:hunter2@/postgres",
    ],
)
def test_no_message_has_the_password(postgres, fleet, node, url, caplog):
    for arguments in ["logs", "--json"], ["collect", "--once", "--server", node.url]:
        output = fleet(*arguments, "--database", url.format(postgres.folder), status=1).output
        assert "database" in output
        assert "hunter2" not in output + caplog.text


def test_a_urls_query_may_have_an_at_sign(postgres, fleet, node):
    fleet.collect(node), postgres.sql("CREATE USER \"me@corp\" SUPERUSER PASSWORD 'p'")
    url = f"{fleet.url.replace('admin@', '')}&user=me@corp"
    assert "current" in fleet("logs", "--database", url, PGPASSWORD="p").stdout


def test_an_encoding_that_cannot_hold_every_name_is_refused(postgres, fleet, node):
    latin = postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0")
    assert "ENCODING 'UTF8'" in fleet.collect(node, "--database", latin, status=1).stderr


@pytest.mark.parametrize("arguments", ["logs", "collect --server http://127.0.0.1:1"])
def test_without_the_extra_the_message_names_it(arguments):
    code = "import sys; sys.modules['psycopg'] = None; from numaledger.cli.main import main; main()"
    line = [sys.executable, "-c", code, "fleet", *arguments.split(), "--database=postgresql://"]
    variables = environment(NUMALEDGER_TOKEN="t")
    result = subprocess.run(line, env=variables, capture_output=True, text=True)
    assert result.stderr == "error: the fleet needs psycopg: pip install 'numaledger[fleet]'\n"


def test_a_collector_needs_one_way_to_find_nodes():
    assert "either" in command("fleet", "collect", "--database=postgresql://", status=2).stderr
