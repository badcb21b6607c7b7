"""Fuzz targets for what people write: lists, amounts, times, manifests and queries."""

import json
import re
from contextlib import suppress
from datetime import UTC
from urllib.parse import quote

from numaledger import CpuSet, Invalid, Ledger, Pod, Refused, State
from numaledger.pods import parse_quantity, read_manifests, to_request
from numaledger.policies import place
from numaledger.store.records import to_json
from numaledger.store.times import parse_moment
from tests.api.calls import allocate, body, client_of
from tests.builders import D16
from tests.fuzz.target import target, text
from tests.pods.manifests import EXAMPLES, pod
from tests.pods.test_vocabularies import TRANSLATIONS

NODE = State.empty(D16, CpuSet("0,8"))


@target()
def cpu_list(stack, folder):
    def parse(data):
        cpus = CpuSet.parse(text(data))
        ranges = [
            [*map(int, re.findall("[0-9]+", part))]
            for part in text(data).split(",")
            if part.strip()
        ]
        assert [*cpus] == sorted({cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)})
        assert CpuSet.parse(str(cpus)) == cpus

    return ["", "0", "0-3,8\n", " 5 - 7 , 6,8191", "007"], parse


@target()
def quantity(stack, folder):
    def parse(data):
        assert 0 <= parse_quantity(text(data)) < 2**63

    return ["2", "1.5", "500m", "8Gi", "+.5e3", "7Ei", "100n"], parse


@target()
def moment(stack, folder):
    def parse(data):
        for end in (False, True):
            found = parse_moment(text(data), end)
            assert parse_moment(str(found)) == found
            assert isinstance(found, int) or found.tzinfo is UTC

    dated = ["2027-01-31", "2027-01-31T02:41:00.5Z", "2027-01-31 02:41:00 +0200 EET"]
    return ["17", "now", "1h30m ago", "-1.5d", "0001-01-01T01:00:00 01:00", *dated], parse


def assert_usable(document):
    """A request survives JSON, and is placed within the rules or refused."""
    request = to_request(document)
    assert request.checked() == request == to_request(json.loads(to_json(request)))
    with suppress(Refused):
        NODE.after(*place(NODE, request))
    return request


@target()
def manifest(stack, folder):
    def parse(data):
        for document in read_manifests(data, on_skip=str.encode):
            assert read_manifests(json.dumps(document, allow_nan=False).encode())
            assert_usable(document)

    files = [path.read_bytes() for path in sorted(EXAMPLES.glob("*.yaml"))]
    lines = ["\n".join(map(json.dumps, read_manifests(file))) for file in files]
    aliases = "pod: &a {name: a, labels: {<<: {b: !!str 1}}}\ncpus: 2\n---\nkind: Service"
    return [*files, *lines, aliases, lines[0].encode("utf-16")], parse


@target()
def annotations(stack, folder):
    def parse(data):
        try:
            document = json.loads(data)
        except (ValueError, RecursionError):
            raise Invalid("that is for the manifest's target") from None
        assert_usable(document)

    requests = [to_json(to_request(document)) for document, _ in TRANSLATIONS]
    return [*(json.dumps(document) for document, _ in TRANSLATIONS), *requests[::3]], parse


@target()
def selector(stack, folder):
    other = Pod("u", "shop", "web", {"app": "db", "tier": ""})

    def holds(key, operator, values=()):
        label = other.labels.get(key)
        present = {"Exists": label is not None, "DoesNotExist": label is None}
        return {"In": label in values, "NotIn": label not in values, **present}[operator]

    def parse(data):
        request = assert_usable(pod(annotations={"numaledger/affinity": text(data)}))
        for term, written in zip(request.affinity, json.loads(text(data).strip()), strict=True):
            labels = written.get("match_labels", {}).items()
            assert term.selects(other, request.pod) == (
                all(other.labels.get(key) == value for key, value in labels)
                and all(holds(**one) for one in written.get("match_expressions", []))
                and bool({"shop", "*"} & {*(written.get("namespaces") or ["shop"])})
            )

    terms = [
        {"match_labels": {"app": "db"}, "zone": "socket", "required": False, "namespaces": ["*"]},
        {"match_expressions": [{"key": "app", "operator": "NotIn", "values": ["db", ""]}]},
        {"match_expressions": [{"key": "tier", "operator": "In", "values": [""]}]},
        {"match_expressions": [{"key": "x", "operator": "DoesNotExist"}], "namespaces": ["shop"]},
    ]
    return [json.dumps([term]) for term in terms], parse


@target()
def rest_call(stack, folder):
    """The first line is a method and a path with its query, and the rest is the body."""
    ledger = stack.enter_context(Ledger.create(folder / "node.db", D16, CpuSet("0,8")))
    allocate(api := stack.enter_context(client_of(ledger)), "db")

    def parse(data):
        line, _, content = data.partition(b"\n")
        if not (call := re.fullmatch(rb"(GET|POST|PATCH|DELETE) (?!stream)(\w[^?]*)\??(.*)", line)):
            raise Invalid("that is no call")
        method, path, query = (quote(part, safe="/=&%+") for part in call.groups())
        query += "&dry_run=true" * (method != "GET" and "plan" not in path)
        if "stream" in path or "%" in path or len(query) > 9000:
            raise Invalid("that would not end, or not be sent")
        answer = api.request(method, f"/v1/{path}?{query}", content=content)
        assert answer.status_code < 500, answer.text
        if answer.is_error:
            raise Invalid(ascii(answer.json()["detail"]))

    move = {"moves": [{"pod": "db", "cpus": "2,10"}], "reason": "why", "expect_seq": 2}
    return [
        "GET events?after=1&limit=5&order=desc&kind=allocate&cpu=1&numa=0&pod=shop/db",
        "GET events?since=2001-01-31T02:41:00Z&until=now&actor=a&namespace=shop",
        "GET assignment?at=2",
        "GET export?format=csv&since=2",
        "DELETE allocations/db?reason=done",
        'PATCH allocations/shop/db\n{"cpus":4}',
        'POST reclaim\n{"usage":{"db":0.5}}',
        f"POST allocations\n{json.dumps(body('web', numa={'0': 2}, memory='1Gi'))}",
        f"POST rebalance\n{json.dumps(move)}",
        f"POST rebalance/plan\n{json.dumps({'goal': 'fit', 'request': body('a'), 'max_moves': 2})}",
    ], parse
