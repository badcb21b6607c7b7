"""Kubernetes quantities."""

from decimal import Decimal

import pytest

from numaledger.pods import parse_quantity
from numaledger.store.errors import Invalid


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        *[(two, 2) for two in (2, 2.0, "2", "2.", "+2", " 2 ", "2000m", "2e0", "0.002k")],
        (0.1, "0.1"),
        (".5", "0.5"),
        ("100u", "0.0001"),
        ("5n", "5e-9"),
        ("8Gi", 8 * 2**30),
        ("1.5Ki", 1536),
        ("8G", 8 * 10**9),
        ("1E", 10**18),
        ("1E3", 1000),
        (1e-5, "0.00001"),
    ],
)
def test_a_quantity_is_read_exactly(written, amount):
    assert parse_quantity(written) == Decimal(amount)


@pytest.mark.parametrize(
    "written",
    [
        *("", "m", "two", "1,5", "8GB", "8gi", "1K", "8 Gi", "-1", "1e999999999", "9Ei", "9" * 999),
        *(-1, True, None, [2], {}, float("nan"), float("inf"), 10**100),
    ],
)
def test_anything_else_is_refused_with_its_place(written):
    with pytest.raises(Invalid, match=r"^limits\.cpu "):
        parse_quantity(written, "limits.cpu")
