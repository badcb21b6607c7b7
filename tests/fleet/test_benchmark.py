"""The benchmark runs, at a size that measures nothing."""

import subprocess
import sys

from tests.programs import ROOT


def test_the_benchmark_checks_its_answers_and_reports(postgres):
    sizes = "--logs=5 --events=3000 --nodes=1 --collect=300 --visits=20"
    line = [sys.executable, "-m", "benchmarks.fleet", *sizes.split()]
    result = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "One collector adds 300 events" in result.stdout
