"""The agent's benchmark runs to its end. Its times are never judged here."""

from benchmarks.agent import main


def test_a_tiny_run_prints_every_figure(capsys):
    main(["--pods", "10", "--creations", "2", "--idle-seconds", "0.1", "--moves", "1"])
    printed = capsys.readouterr().out
    assert (printed.count("Idle with 10 pods"), printed.count("\n| a ")) == (1, 6)
    assert "reaches every container: median" in printed


def test_creations_can_be_timed_alone(capsys):
    main(["--pods", "1", "--creations", "2", "--idle-seconds", "0", "--moves", "0"])
    assert capsys.readouterr().out.startswith("| Creating")
