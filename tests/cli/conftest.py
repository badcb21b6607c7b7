"""The command, run in this process on the `ledger` fixture."""

import os

import pytest
from click.testing import CliRunner

from numaledger.cli.main import main


@pytest.fixture
def cli(ledger):
    def invoke(*arguments, status=0, stdin=None, colour=False, **variables):
        unset = {name: None for name in os.environ if name.startswith("NUMALEDGER_")}
        env = {**unset, "NUMALEDGER_DB": str(ledger.path), **variables}
        result = CliRunner().invoke(
            main, list(map(str, arguments)), stdin, env, catch_exceptions=False, color=colour
        )
        assert result.exit_code == status, result.output
        return result

    return invoke
