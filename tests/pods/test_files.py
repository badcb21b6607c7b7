"""Reading files of manifests as people have them."""

import json
import subprocess
import sys

import pytest
import yaml

from numaledger.pods import MAX_FILE_BYTES, read_manifests, to_request
from numaledger.store.errors import Invalid
from tests.pods.manifests import pod

DB = pod(annotations={"note": "caf\N{LATIN SMALL LETTER E WITH ACUTE}"})
YAML = yaml.safe_dump(DB, allow_unicode=True)
BARE = {key: DB[key] for key in ("apiVersion", "metadata", "spec")}
SERVICE = "kind: Service\nmetadata: {name: web}\nspec: {ports: [{port: 80}]}\n"


@pytest.mark.parametrize(
    "data",
    [
        YAML.encode(),
        YAML.encode("utf-8-sig"),
        YAML.encode("utf-16"),
        YAML.replace("\n", "\r\n").encode(),
        f"# A comment\n---\n---\n{YAML}...\n---\n# Nothing here\n".encode(),
        json.dumps(DB, separators=(",", ":")).encode(),
        json.dumps(DB, indent="\t").encode(),
        json.dumps([DB], indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps({"kind": "List", "items": [DB]}).encode(),
        yaml.safe_dump({"kind": "PodList", "items": [BARE]}).encode(),
    ],
)
def test_a_pod_reads_the_same_however_it_was_saved(data):
    assert read_manifests(data) == [DB]


def test_documents_keep_their_order():
    data = b"pod: {name: a}\n---\n- pod: {name: b}\n- pod: {name: c}\n"
    assert [one["pod"]["name"] for one in read_manifests(data)] == ["a", "b", "c"]


def test_json_may_escape_an_emoji():
    document = pod(annotations={"note": "\N{ROCKET} \\ud83d\\ude80"})
    assert read_manifests(json.dumps(document).encode()) == [document]


@pytest.mark.parametrize(
    "written", ["1.10", "yes", "off", "0123", "0x1F", "1e3", "1_000", "12:30", "2025-01-02", ".inf"]
)
def test_a_scalar_that_yaml_would_change_stays_as_written(written):
    assert read_manifests(f"value: {written}".encode()) == [{"value": written}]


def test_numbers_booleans_and_null_keep_their_types():
    [document] = read_manifests(b"value: [2, -1, 0.5, true, False, null, ~, '2', !!str 2]")
    assert json.dumps(document["value"]) == '[2, -1, 0.5, true, false, null, null, "2", "2"]'


def test_names_and_labels_need_no_quotes():
    data = b"cpus: 2\npod: {name: 123, labels: {version: 1.5, canary: True, 7: 1.10, blank: }}"
    identity = to_request(*read_manifests(data)).pod
    assert identity.name == "123"
    assert identity.labels == {"version": "1.5", "canary": "True", "7": "1.10", "blank": ""}


def test_aliases_and_merges_are_written_out():
    data = b"a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nd: *a"
    [document] = read_manifests(data)
    assert document["c"] == {"x": 3, "y": 1, "z": 2}
    assert document["d"] == document["a"]
    assert document["d"] is not document["a"]


def test_other_kinds_and_finished_pods_are_skipped_and_named():
    finished = yaml.safe_dump(DB | {"status": {"phase": "Succeeded"}})
    skipped = []
    assert read_manifests("---\n".join([SERVICE, finished, YAML]).encode(), skipped.append) == [DB]
    assert skipped == [
        "skipped Service 'web': it is not a Pod",
        "skipped Pod 'db': it has finished",
    ]


def test_a_skip_is_logged_unless_the_caller_takes_it(caplog):
    read_manifests(f"{SERVICE}---\n{YAML}".encode())
    assert caplog.messages == ["skipped Service 'web': it is not a Pod"]


def alias_bomb():
    levels = [f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]" for n in range(12)]
    return "\n".join(["a0: &a0 [x]", *levels])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "holds no pod"),
        ("# Only a comment\n---\n", "holds no pod"),
        ("kind: List\nitems: []", "holds no pod"),
        (SERVICE, "holds no pod to place; skipped Service 'web'"),
        (f"{YAML}---\nkind: Deployment", "document 2: Deployment: .* template for pods"),
        (YAML.replace("kind: Pod", "kind: pod"), "kind must be Pod, not 'pod'"),
        ("just some words", "document 1: a pod or request must be a mapping"),
        ("cpus: 1\npod: {}\ncpus: 2", "line 3, column 1: 'cpus' is given twice"),
        ('{"cpus": 1, "cpus": 2}', "'cpus' is given twice"),
        ("pod:\n  name: a\n cpus: 2", "line 3, column 2: not valid YAML or JSON"),
        ("pod:\n\tname: a", "line 2, column 1: .* a tab in the indentation"),
        ("kind: list\nitems: []", "not 'list'"),
        ("cpus: {{ .Values.cpus }}", "line 1, .* render it first"),
        ("pod: !!python/object:os.system x", "tag .* is not supported"),
        ("a: &a [*a]", r"alias \*a has no complete anchor"),
        ("a: {<<: 1}", "merges only mappings"),
        ("cpus: \0", "save the file as UTF-8"),
        pytest.param(alias_bomb(), "more than 500,000 values", id="alias bomb"),
        pytest.param(f"a: &a {'x' * 10**6}\nb: [{'*a,' * 99}]", "500,000", id="long aliases"),
        pytest.param("[" * 65 + "]" * 65, "more than 64 levels", id="deep"),
        pytest.param("[" * 10**6, "nest", id="very deep"),
        pytest.param("#" * (MAX_FILE_BYTES + 1), "larger than 8 MiB", id="large"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(data, message):
    with pytest.raises(Invalid, match=message):
        read_manifests(data.encode())


def test_yaml_is_not_loaded_until_a_file_is_read():
    check = "import sys, numaledger.pods; sys.exit('yaml' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_standard_tags_and_a_generated_name_are_read():
    (document,) = read_manifests(
        b"kind: Pod\nmetadata: {generateName: job-, creationTimestamp: !!null null}\n"
        b"spec: {containers: [{name: a, resources: {limits: {cpu: !!int '2', memory: 1Gi}}}]}"
    )
    request = to_request(document)
    assert (str(request.pod), request.qos, request.cpus) == ("default/job", "dedicated", 2)
