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
        json.dumps(DB, indent=2).replace("\n", "\r\n").encode("utf-16"),
        json.dumps(DB).replace('":', '"\n:').encode(),
        f"{json.dumps(DB)[:-1]},}}  # YAML that starts like JSON".encode(),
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("between", ["\n", "\r\n\r\n", "", "\n\ufeff", "\n---\n"])
def test_json_values_may_follow_one_another(between, indent, encoding):
    pods = [{"pod": {"name": name}, "cpus": 1} for name in "abcd"]
    values = [pods[0], pods[1:3], {"kind": "List", "items": pods[3:]}]
    text = between.join(json.dumps(value, indent=indent) for value in values)
    assert read_manifests(f"{text}\n".encode(encoding)) == pods


def test_yaml_files_that_were_joined_may_each_have_a_byte_order_mark():
    assert read_manifests(b"---\n".join([YAML.encode("utf-8-sig")] * 2)) == [DB, DB]
    assert read_manifests(f"---\n{YAML}".encode("utf-8-sig") * 2) == [DB, DB]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("escaped", [True, False])
def test_json_may_hold_any_character(escaped, encoding):
    note = "\N{ROCKET} \\ud83d\\ude80 \x7f \x85 \x9d \u2028 \uffff"
    document = pod(annotations={"note": note, "k" * 2000: ""})
    assert read_manifests(json.dumps(document, ensure_ascii=escaped).encode(encoding)) == [document]


def test_json_and_yaml_type_their_scalars_alike():
    text = '{"name": [1, true, null], "x": [1, -0, 1.5, 1.10, 1E3, NaN, false, null, "2"]}'
    typed = {
        "name": ["1", "true", None],
        "x": [1, "-0", 1.5, "1.10", "1E3", "NaN", False, None, "2"],
    }
    for start in ("", "---\n"):
        assert json.dumps(read_manifests(f"{start}{text}".encode())) == json.dumps([typed])


@pytest.mark.parametrize(
    "identity", ["name: \u201cdb\u201d", "name: db, labels: {app: \u2018db\u2019}"]
)
def test_a_word_processors_quotes_do_not_become_part_of_a_name(identity):
    with pytest.raises(Invalid, match="in curly quotes"):
        to_request(*read_manifests(f"cpus: 1\npod: {{{identity}}}".encode()))


def test_a_name_is_the_same_pod_however_its_accents_are_composed():
    files = (f"cpus: 1\npod: {{name: caf{letter}}}".encode() for letter in ("\xe9", "e\u0301"))
    composed, decomposed = (to_request(*read_manifests(file)) for file in files)
    assert composed == decomposed


def test_a_file_in_a_windows_code_page_is_refused_and_not_guessed_at():
    with pytest.raises(Invalid, match=r"byte \d+: .*; save the file as UTF-8"):
        read_manifests(YAML.encode("cp1252"))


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
        ('{"a": 1}\n{"cpus": 1, "cpus": 2}', "on line 2: 'cpus' is given twice"),
        ('{"a": 1}\n{"a": 2\n{"a": 3}', "line 3, column 1: not valid JSON"),
        ('{"a": 1,\n// Two\n"b": 2}', "line 2, column 1: not valid JSON: .* at '// Two'"),
        ('// Pods\n{"a": 1}', "neither has `//` comments"),
        ("kind:\xa0Pod\nspec: {}", "the one before has a no-break space"),
        ("pod:\n\xa0\xa0name: a", "line 2, column 1: the key .* has a no-break space"),
        ("pod: {\u201cname\u201d: a}", "has a left double quotation mark"),
        ("cpus: 1\npod: \x1b[32ma", "line 2: .* not allowed"),
        pytest.param('{"a":' * 65 + "1" + "}" * 65, "more than 64 levels", id="deep JSON"),
        pytest.param('{"a":' * 10**5, "more than 64 levels", id="very deep JSON"),
        pytest.param('{"a":[' + "1," * 500_000 + "1]}", "500,000 values", id="long JSON"),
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
