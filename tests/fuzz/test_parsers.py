"""Whatever bytes a parser is given, it reads them rightly or refuses them with an error of ours."""

import re
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from random import Random

import pytest

from tests.faults.soak import SOAK
from tests.fuzz.mutation import mutated
from tests.fuzz.targets import TARGETS
from tests.programs import ROOT

INPUTS = 300


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_reads_or_refuses_each_seeded_input(name, tmp_path_factory):
    rng, outcomes = Random(name), set()
    with ExitStack() as stack:  # The folder's name is short, as a socket's path must be.
        samples, accepts = TARGETS[name].start(stack, tmp_path_factory.mktemp("f"))
        assert all(map(accepts, samples))
        for _ in range(INPUTS * SOAK):
            outcomes.add(accepts(mutated(rng.choice(samples), samples, rng)))
    assert outcomes == {True, False} or name == "sysfs"  # That one reads nearly anything.


@pytest.mark.skipif(SOAK == 1, reason="SOAK=N fuzzes each parser for N seconds")
@pytest.mark.parametrize("name", TARGETS)
def test_atheris_finds_nothing(name, tmp_path_factory, record_property):
    if not find_spec("atheris"):
        pytest.skip("atheris is not installed: it is the `fuzz` extra")
    options = f"-max_total_time={SOAK}", "-timeout=20", "-print_final_stats=1"
    command = [sys.executable, "-m", "tests.fuzz.guided", name, tmp_path_factory.mktemp("f")]
    fuzzer = subprocess.run([*command, *options], cwd=ROOT, capture_output=True, errors="replace")
    assert fuzzer.returncode == 0, fuzzer.stdout[-3000:] + fuzzer.stderr[-3000:]
    record_property("inputs", int(re.search(r"executed_units: (\d+)", fuzzer.stderr)[1]))
