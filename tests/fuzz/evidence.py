"""Fuzz targets for exports, heads and keys, which an auditor takes from others."""

import gzip
import json
from hashlib import sha256
from io import BufferedReader, BytesIO

from cryptography.hazmat.primitives import serialization as pem
from msgspec.structs import replace

from numaledger import CpuSet, Damaged, NewerVersion, Observe, Refuse
from numaledger.audit import Evidence, signed_head, verify
from numaledger.audit.exporting import framed
from numaledger.audit.heads import parse_head, parse_key
from numaledger.store.records import to_json
from tests.audit.records import lines_of, random_history
from tests.builders import D16, request
from tests.fuzz.target import target, text
from tests.repeatable import KEY, repeatable_ledger
from tests.store.steps import give


def history(stack, folder):
    """Every kind of event."""
    ledger = repeatable_ledger(folder / "node.db", D16, CpuSet("0,8"))
    slices = [{"name": "a", "cpus": 1}, {"name": "b", "cpus": 1}]
    apart = [{"match_labels": {"app": "db"}}]
    stack.enter_context(ledger).append(
        give("db", "7,15", memory=2**30, containers=slices, anti_affinity=apart),
        Observe("db", CpuSet("1"), container="a"),
        Refuse(request("large", 99), "capacity", {"free": 12}),
    )
    random_history(ledger, seed=3, steps=40)
    assert len({event.kind for event in ledger.events()}) == 8
    return ledger


def chained(lines, previous):
    for line in lines:
        previous = sha256(previous + line[:-66]).hexdigest().encode()
        yield line[:-66] + previous + b'"}'


@target(Damaged, NewerVersion)
def export(stack, folder):
    """Whatever verifies has the events that were signed."""
    ledger = history(stack, folder)
    samples = [b"".join(lines_of(ledger, *span)) for span in ((None, 4), (5, 8), (10, 10))]
    signed = [[*Evidence(sample.splitlines()).lines()] for sample in samples]

    def parse(data):
        assert [*Evidence(BufferedReader(BytesIO(data))).lines()] in signed

    return [*samples, gzip.compress(samples[1], mtime=0)], parse


@target(Damaged, NewerVersion)
def forged_events(stack, folder):
    """Anyone can hash a chain anew and sign it, so a signed event may be anything."""
    ledger = history(stack, folder)
    head, lines = signed_head(ledger), [*ledger.lines()]

    def parse(data):
        events = [*chained(data.split(b"\n"), b"0" * 64)]
        end = replace(head, seq=len(events), hash=events[-1][-66:-2].decode())
        end = replace(end, signature=KEY.sign(end.statement()).hex())
        verify(b"".join(framed("n", None, events, end)).split(b"\n"))

    return [b"\n".join(lines[:4]), b"\n".join(lines)], parse


@target(Damaged, NewerVersion)
def forged_state(stack, folder):
    """Likewise the state that an export opens with, which its events are then applied to."""
    ledger = history(stack, folder)
    first, state, *events, last = map(bytes.strip, lines_of(ledger, ledger.seq // 2))
    start = parse_head(json.dumps(json.loads(first)["start"]))
    end = parse_head(json.dumps(json.loads(last)["signed"]))

    def parse(data):
        head = replace(start, state=sha256(data).hexdigest())
        head = replace(head, signature=KEY.sign(head.statement()).hex())
        verify(b"".join(framed("n", (head, data), events, end)).split(b"\n"))

    return [state], parse


@target()
def head(stack, folder):
    signed = signed_head(history(stack, folder))

    def parse(data):
        assert parse_head(text(data)) == signed

    return [to_json(signed)], parse


@target()
def key(stack, folder):
    signed = signed_head(history(stack, folder))
    form = pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo
    public = KEY.public_key().public_bytes(*form)

    def parse(data):
        assert parse_key(found := parse_key(text(data))) == found

    return [to_json(signed), signed.key, signed.fingerprint, public, "A" * 43 + "="], parse
