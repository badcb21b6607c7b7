"""A CpuSet is an immutable set of ints that reads and prints as the kernel's lists do."""

import copy
import operator
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numaledger.store.cpuset import MAX_CPUS, CpuSet, union
from numaledger.store.errors import Invalid

seeded = settings(derandomize=True, database=None, deadline=None)
ids = st.frozensets(st.integers(0, 15) | st.integers(0, MAX_CPUS - 1))


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("", ""),
        ("\n", ""),
        ("0,1", "0-1"),
        ("8,0-3\n", "0-3,8"),
        ("0-4,2-6,7,7", "0-7"),
        (" 1 - 2 , 5-5 ", "1-2,5"),
        ("0-8191", "0-8191"),
    ],
)
def test_any_list_prints_as_the_kernel_would_write_it(text, printed):
    assert str(CpuSet.parse(text)) == printed


@seeded
@given(ids)
def test_what_is_printed_reads_back_the_same(cpus):
    assert list(CpuSet.parse(str(CpuSet(cpus)))) == sorted(cpus)


@pytest.mark.parametrize(
    "text", ["all", "-1", "1-", "1,", ",", "1,,2", "1-2-3", "1 2", "1.5", "0x3", "1_0", "٣"]
)
def test_a_malformed_list_is_refused_with_an_example(text):
    with pytest.raises(Invalid, match="write one like 0-3,8"):
        CpuSet.parse(text)


def test_a_range_may_not_run_backwards():
    with pytest.raises(Invalid, match="3-1 runs backwards"):
        CpuSet.parse("3-1")


@pytest.mark.parametrize("cpus", ["8192", "0-99999999999", [-1], [8192], range(99999999999)])
def test_an_id_that_linux_cannot_have_is_refused_before_memory_is_spent(cpus):
    with pytest.raises(Invalid, match="ids run from 0 to 8191"):
        CpuSet(cpus)


def test_a_huge_number_is_not_echoed_in_full():
    with pytest.raises(Invalid) as refusal:
        CpuSet.parse("9" * 10_000)
    assert len(str(refusal.value)) < 200


@pytest.mark.parametrize("combine", [operator.and_, operator.or_, operator.sub, operator.xor])
@seeded
@given(ids, ids)
def test_sets_combine_as_pythons_do(combine, left, right):
    for pair in (CpuSet(left), CpuSet(right)), (CpuSet(left), right), (left, CpuSet(right)):
        result = combine(*pair)
        assert isinstance(result, CpuSet)
        assert set(result) == combine(left, right)


@seeded
@given(ids, ids)
def test_sets_compare_as_pythons_do(left, right):
    for other in right, left, left | right:
        for compare in operator.eq, operator.ne, operator.le, operator.lt, operator.ge:
            assert compare(CpuSet(left), CpuSet(other)) == compare(left, other)
    assert CpuSet(left).isdisjoint(CpuSet(right)) == left.isdisjoint(right)


@seeded
@given(ids)
def test_a_set_stands_in_for_the_frozenset_it_equals(cpus):
    assert CpuSet(cpus) in {cpus}
    assert len(CpuSet(cpus)) == len(cpus)
    assert bool(CpuSet(cpus)) == bool(cpus)


def test_only_its_own_ids_are_in_a_set():
    candidates = (-1, 0, 1, 2, 10**30, "1", None)
    assert [cpu for cpu in candidates if cpu in CpuSet("1-2")] == [1, 2]


def test_a_union_joins_any_number_of_sets():
    assert union([]) == CpuSet()
    assert union(map(CpuSet, ["0-1", "1-2", "8"])) == CpuSet("0-2,8")


def test_a_set_cannot_be_changed():
    cpus = alias = CpuSet("0-3")
    with pytest.raises(AttributeError):
        cpus.mask = 0
    alias |= {8}
    alias -= {0}
    assert list(cpus) == [0, 1, 2, 3]


def test_a_set_survives_copying_and_pickling():
    cpus = CpuSet("0-3,8")
    assert copy.deepcopy(cpus) == pickle.loads(pickle.dumps(cpus)) == cpus
