"""Small changes to an input: to its bytes, or to one value of the JSON that it holds."""

import json
from contextlib import suppress

PIECES = [
    *(bytes([byte]) for byte in b'\0\t\n\r "%&*+,-./:<=?[\\]{}\x7f\x80\xff'),
    *(b"0", b"-1", b"8192", b"9" * 19, b"9" * 5000, b"1e999", b"[" * 3000, b"\n---\n", b"\\ud800"),
    *(character.encode() for character in "\xa0\xb2\xe9\u0663\u2028\ufeff\U0001f680"),
]
VALUES = [
    *(None, True, False, 0, 1, -1, 0.5, 3, 1024, 8191, 2**31, 2**63, 10**30, 1e308, float("nan")),
    *("", " ", "0", "1-3", "8191", "1e99", "\0", "\ud800", "x" * 3000, "true", "*"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2027-01-01T00:00:00"),
    *([], [None], [0], [1023], [""], [[]], [{}], {}, {"": None}, {"0": 0}, {"9": 2}, {"-1": -1}),
]


def mutated(data, samples, rng):
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        data = rng.choice([with_bytes_changed, with_json_changed])(data, rng.choice(samples), rng)
    return data


def with_bytes_changed(data, other, rng):
    start, source = rng.randint(0, len(data)), rng.randint(0, len(other))
    end = start + rng.choice([0, 0, 1, 1, 2, 8, 50, len(data)])
    piece = rng.choice([b"", rng.randbytes(1), rng.choice(PIECES), other[source : source + 20]])
    return data[:start] + piece + data[end:]


def with_json_changed(data, other, rng):
    lines = data.split(b"\n")
    number, donor = rng.randrange(len(lines)), None
    with suppress(ValueError, RecursionError):
        donor = json.loads(rng.choice(other.split(b"\n")))
    with suppress(ValueError, RecursionError):
        changed = _changed(json.loads(lines[number]), [*_parts(donor)], rng)
        lines[number] = json.dumps(changed, separators=(",", ":")).encode()
        return b"\n".join(lines)
    return with_bytes_changed(data, other, rng)


def _changed(value, donors, rng):
    """One part is replaced, dropped or added, even inside a string that holds JSON."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return json.dumps(_changed(json.loads(value), donors, rng))
    donor_key, donor = rng.choice(donors or [("", None)])
    if not isinstance(value, dict | list) or not value:
        return rng.choice([donor, rng.choice(VALUES), rng.choice(VALUES)])
    key = rng.choice([*value] if isinstance(value, dict) else range(len(value)))
    match rng.randrange(12):
        case 0:
            del value[key]
        case 1:
            value[key] = rng.choice(VALUES)
        case 2 | 3 if isinstance(value, dict):
            return {donor_key: donor} | value
        case 2:
            value.append(value[key])
        case _:
            value[key] = _changed(value[key], donors, rng)
    return value


def _parts(value):
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield str(key), part
            yield from _parts(part)
