"""A newcomer's slips are answered with what to do next."""

import socket

import pytest

from numaledger.cli.main import COMMANDS, SECTIONS
from tests.programs import TOKEN, run, serving


def test_help_lists_every_command_by_section_and_cuts_no_summary(cli):
    shown = cli("help").stdout
    assert shown == cli("--help").stdout
    assert all(f"\n{title}:\n" in shown for title in SECTIONS)
    assert all(f"\n  {name} " in shown for name in COMMANDS)
    assert "..." not in shown.partition("\n")[2]
    assert cli("help", "rebalance", "fit").stdout == cli("rebalance", "fit", "--help").stdout


@pytest.mark.parametrize(("slip", "meant"), [("neighbors", "neighbours"), ("stats", "status")])
def test_a_misspelt_command_gets_a_suggestion(cli, slip, meant):
    assert repr(meant) in cli(slip, status=2).stderr


def test_a_command_with_no_node_names_the_variables_too(cli):
    assert "NUMALEDGER_SERVER" in cli("status", status=2, NUMALEDGER_DB=None).stderr


def test_a_missing_file_is_named_plainly(cli, tmp_path):
    missing = tmp_path / "token"
    result = cli("status", "--server", "http://127.0.0.1:0", "--token-file", missing, status=1)
    assert result.stderr == f"error: {missing}: No such file or directory\n"


def test_a_wrong_token_or_scheme_is_told_in_the_commands_own_terms(ledger):
    with serving("--db", ledger.path) as server:
        wrong_token = run("status", "--server", server.url, NUMALEDGER_TOKEN="yesterday's")
        secure = server.url.replace("http:", "https:")
        wrong_scheme = run("status", "--server", secure, NUMALEDGER_TOKEN=TOKEN)
    assert "Set NUMALEDGER_TOKEN" in wrong_token.stderr
    assert "try http://" in wrong_scheme.stderr


def test_a_port_that_is_silent_or_taken_says_what_to_do(cli):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        silent = cli("status", "--server", f"http://{address}", status=1, NUMALEDGER_TOKEN=TOKEN)
        ours.listen()
        taken = run("demo", "--listen", address)
    assert "is the server running?" in silent.stderr
    assert taken.stderr.endswith("give another port (0 for any)\n")


def test_fit_reads_a_file_as_allocate_does(cli, tmp_path):
    (file := tmp_path / "pod.yaml").write_text("pod: {name: db}\ncpus: 1.5\n")
    told = cli("rebalance", "fit", "-f", file, status=1).stderr
    assert told == cli("allocate", "-f", file, status=1).stderr
    assert str(file) in told


def test_prune_takes_a_time_of_day_as_other_commands_do(tmp_path):
    result = run("prune", "--db", tmp_path / "none", "--until", "02:41Z", "-o", tmp_path / "old")
    assert "02:41Z is taken as" in result.stderr


def test_a_history_with_nothing_in_it_says_so_beside_the_output(cli):
    result = cli("history", "--pod", "chekout")
    assert (result.stdout, result.stderr) == ("", "note: no event matches\n")
