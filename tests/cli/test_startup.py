"""A command loads only the libraries that it uses, since loading is most of its time."""

from tests.programs import TOKEN, run, serving

NEVER = {
    "alembic", "cryptography", "google", "granian", "kubernetes", "prometheus_client", "psycopg",
    "pyarrow", "pygments", "rich",
}  # fmt: skip
ONLY_FOR_A_FILE = {"flask", "marshmallow", "sqlalchemy", "yaml", "numaledger.policies"}


def loaded_by(*arguments):
    result = run(*arguments, PYTHONPROFILEIMPORTTIME="1", NUMALEDGER_TOKEN=TOKEN)
    assert result.returncode == 0, result.stderr
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_status_on_a_file_loads_nothing_that_only_other_calls_need(ledger):
    loaded = loaded_by("status", "--db", ledger.path)
    assert (loaded & NEVER, ONLY_FOR_A_FILE - loaded) == (set(), set())


def test_status_on_a_server_loads_neither_the_store_nor_the_application(ledger):
    with serving("--db", ledger.path) as server:
        assert not loaded_by("status", "--server", server.url) & (NEVER | ONLY_FOR_A_FILE)
