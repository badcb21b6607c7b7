"""Collectors as processes: sharing the work, stopping, and outliving the database."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from random import Random
from threading import Event

from numaledger import Allocate, Release
from tests.builders import request
from tests.cluster.waiting import eventually
from tests.fleet.rig import Fleet, metrics_of

COPYING = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'COPY%' AND xact_start IS NOT NULL"


def write(nodes, stop):
    pods = [request(f"pod-{n}", 0.01, qos="shared") for n in range(25)]
    while not stop.wait(0.1):
        for node in nodes:
            node.ledger.append(*map(Allocate, pods), *(Release(pod.pod.uid) for pod in pods))


def test_each_event_arrives_exactly_once_whatever_is_killed(postgres, nodes, tmp_path):
    fleet, random, stop = Fleet(postgres), Random(1), Event()
    three = [nodes(name) for name in "abc"]
    victims = random.sample([0, 1, "database"] * 2, 6)
    with ExitStack() as stack:

        def start():
            return stack.enter_context(fleet.collecting("--server", *(n.url for n in three)))

        writing = stack.enter_context(ThreadPoolExecutor(1)).submit(write, three, stop)
        stack.callback(stop.set)
        collectors = [start(), start()]
        for victim in victims:
            time.sleep(random.uniform(0, 0.5))
            deadline = time.monotonic() + 60
            while not postgres.sql(COPYING):  # So that the blow falls on a batch.
                assert time.monotonic() < deadline
            if victim == "database":
                postgres.kill(), postgres.start()
            else:
                collectors[victim].kill()
                collectors[victim] = start()
        stop.set(), writing.result()
        eventually(lambda: all(map(fleet.has, three)), "the collectors to catch up")
        assert [collector.poll() for collector in collectors] == [None, None]
    assert fleet.faults() == []
    for node in three:
        assert fleet.lines(node.name) == node.lines()
        assert fleet.verified(tmp_path, "--node", node.name)["head"] == node.ledger.state.head


def test_collectors_that_start_together_make_one_schema_and_one_copy(fleet, node):
    node.churn(100)
    with ExitStack() as stack:
        line = "--once", "--server", node.url
        collectors = [stack.enter_context(fleet.collecting(*line)) for _ in range(4)]
        said = [collector.communicate()[0] for collector in collectors]
        assert [collector.returncode for collector in collectors] == [0] * 4, said
    assert sum(int(text.split()[-1]) for text in said) == len(node.lines())
    assert fleet.lines() == node.lines()


def test_collectors_visit_a_node_once_an_interval_between_them(fleet, nodes):
    six = [nodes(name) for name in "abcdef"]
    options = "--interval=3600", "--metrics=127.0.0.1:0", "--server"
    with (
        fleet.collecting(*options, *(node.url for node in six[:5])) as one,
        fleet.collecting(*options, *(node.url for node in six[1:])) as other,
    ):
        both = metrics_of(one), metrics_of(other)
        eventually(lambda: sum(read()['visits_total{outcome="current"}'] for read in both) >= 6)
        eventually(lambda: all(map(fleet.has, six)))
    assert [node.calls.count("/v1/head") for node in six] == [1] * 6


def test_lag_grows_for_a_node_that_is_away_and_an_outage_shows(postgres, fleet, nodes):
    a, b = nodes("a").churn(1), nodes("b")
    with fleet.collecting("--metrics=:0", "--server", f"a={a.url}", f"b={b.url}") as collector:
        read = metrics_of(collector)
        eventually(lambda: read()["events_total"] == 4)
        b.vanish()
        eventually(lambda: fleet.sql("SELECT 1 FROM numaledger.logs WHERE error LIKE 'no answer%'"))
        eventually(
            lambda: read()['lag_seconds{source="b"}'] > read()['lag_seconds{source="a"}'] + 1
        )
        assert (read()['lag_events{source="a"}'], read()['faults{source="a"}']) == (0, 0)
        postgres.kill()
        try:
            assert read()["database_up"] == 0
        finally:
            postgres.start()
        a.churn(1)
        eventually(lambda: fleet.has(a))
        collector.terminate()
        said = collector.communicate()[0]
    assert collector.returncode == 0
    assert "b: no answer" in said
    assert "Traceback" not in said


def test_a_running_collector_leaves_a_schema_that_has_become_newer(fleet, node):
    with fleet.collecting("--server", node.url) as collector:
        eventually(lambda: fleet.has(node))
        fleet.sql("UPDATE numaledger.alembic_version SET version_num = '9999'")
        assert "upgrade numaledger" in collector.communicate(timeout=60)[0]
    assert collector.returncode == 1
