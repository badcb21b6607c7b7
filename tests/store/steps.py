"""Decisions in a few words, and what every rejection must leave behind."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from numaledger import Allocate, CpuSet, Release, Unsafe
from tests.builders import request

NODE_MEMORY = 64 * 2**30 - 256 * 2**20
NOON = datetime(2027, 1, 31, 12, tzinfo=UTC)


def minute(count):
    return NOON + timedelta(minutes=count)


def give(name, cpus, fact=False, **fields):
    cpus = CpuSet(cpus)
    return Allocate(request(name, len(cpus), **fields), cpus, fact=fact)


def pooled(name, cpus=1, qos="shared", nodes=(), **fields):
    return Allocate(request(name, cpus, qos=qos, **fields), numa_nodes=tuple(nodes))


def churn(ledger, seq):
    """Come and go on CPU 1, one event to a commit, until the log reaches `seq`."""
    while (state := ledger.state).seq < seq:
        ledger.append(Release("churn") if "churn" in state.allocations else give("churn", "1"))


def rejected(ledger, code, *decisions, error=Unsafe):
    """The message with which these decisions fail, having changed neither memory nor the log."""
    before = ledger.state
    with pytest.raises(error) as raised:
        ledger.append(*decisions)
    assert raised.value.code == code
    assert ledger.state == ledger.replay() == before
    return str(raised.value)


def run_sql(path, statement, *parameters):
    """Go behind the ledger's back."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement, parameters).fetchall()
