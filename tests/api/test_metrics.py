"""What Prometheus sees."""

import re

from prometheus_client.parser import text_string_to_metric_families

from numaledger import Release
from numaledger.api.metrics import Scrape
from numaledger.api.web import Node
from numaledger.policies import place
from tests.api.calls import allocate, body
from tests.programs import ROOT


def scrape(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return {
        (sample.name.removeprefix("numaledger_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_cpus_are_counted_by_node_and_use(api):
    allocate(api, "db", 4, numa={"1": 4})
    allocate(api, "job", 1, qos="reclaimed")
    seen = scrape(api)
    uses = ("free", "dedicated", "shared", "reclaimed")
    assert [[seen["cpus", node, use] for use in uses] for node in "01"] == [
        [6, 0, 2, 6],
        [4, 4, 2, 2],
    ]
    assert (seen["fragmentation_ratio",], seen["largest_free_cpus",]) == (0.25, 6)


def test_cpus_that_an_init_container_reuses_count_once_and_return_to_zero(api):
    def dedicated():
        seen = scrape(api)
        return seen["cpus", "0", "dedicated"] + seen["cpus", "1", "dedicated"]

    for init, expected in (1, 2), (4, 4):
        containers = [{"name": "init", "cpus": init, "role": "init"}, {"name": "app", "cpus": 2}]
        allocate(api, "pod", expected, containers=containers)
        assert dedicated() == expected
        api.delete("/v1/allocations/pod")
        assert dedicated() == 0


def test_decisions_are_counted_once_whoever_wrote_them(api, ledger):
    allocate(api, "db")
    api.post("/v1/allocations", json=body("big", 99))
    scrape(api)
    ledger.append(Release("db"))
    seen = scrape(api)
    assert [seen["decisions_total", kind] for kind in ("allocate", "release", "move")] == [1, 1, 0]
    assert seen["refusals_total", "insufficient_cpus"] == 1


def test_each_refusal_in_the_manual_is_counted_from_zero(api):
    table = (ROOT / "docs/policies.md").read_text().partition("| `code` |")[2].partition("\n\n")[0]
    first_column = " ".join(row.split("|")[1] for row in table.splitlines()[2:])
    codes = set(re.findall(r"`(\w+)`", first_column)) - {"shape"}  # A move's is not recorded.
    seen = {key[1]: count for key, count in scrape(api).items() if key[0] == "refusals_total"}
    assert seen == dict.fromkeys(codes, 0)


def test_latency_buckets_count_the_calls_that_took_no_longer(ledger):
    node = Node(ledger, place, lambda token: None)
    for seconds in 0.0001, 0.001, 0.002, 60:
        node.latencies.add(("GET", "/", 200), seconds)
    *_, latency = Scrape(node).collect()
    seen = {sample.labels.get("le", sample.name): sample.value for sample in latency.samples}
    assert [seen[bound] for bound in ("0.0005", "0.001", "0.0025", "10.0", "+Inf")] == [
        1,
        2,
        3,
        3,
        4,
    ]
    assert seen["numaledger_request_seconds_sum"] == 60.0031


def test_latency_is_by_route_so_that_no_label_names_a_pod(api):
    allocate(api, "secret-name")
    api.get("/v1/allocations/secret-name")
    api.get("/v1/secret-name")
    assert scrape(api)["request_seconds_count", "GET", "/v1/allocations/<path:uid>", "200"] == 1
    assert "secret-name" not in api.get("/metrics").text
