"""Each kind of input that once got an exception past a parser."""

import re
from contextlib import ExitStack

import pytest

from numaledger import State, Topology
from tests.builders import D16
from tests.fuzz.targets import TARGETS
from tests.machines import write_sysfs


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda name: TARGETS[name].start(stack, tmp_path)


@pytest.mark.parametrize("name", ["kubelet_checkpoint", "heartbeat"])
def test_json_that_is_nested_past_the_stack_is_refused(start, name):
    (sample, *_), accepts = start(name)
    assert not accepts(sample.replace(b'"1,5"', b"[" * 10**5))


def test_an_opening_state_with_no_time_zone_is_not_sound_though_it_is_signed(start):
    (state,), accepts = start("forged_state")
    assert not accepts(re.sub(rb'("time":"[^"]*)Z', rb"\1", state, count=1))


@pytest.mark.parametrize("digits", [15, 19, 5000])
@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("meminfo", "Node 0 MemTotal: {} kB"),
        ("distance", "10 {}"),
        ("hugepages/hugepages-2048kB/nr_hugepages", "{}"),
    ],
)
def test_an_absurd_figure_in_sysfs_does_not_stop_a_node(tmp_path, file, content, digits):
    node = write_sysfs(tmp_path, D16) / "devices/system/node/node0"
    (node / file).write_text(content.format("9" * digits))
    assert State.empty(Topology.from_sysfs(tmp_path)).free == D16.online
