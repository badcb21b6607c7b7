"""Kubernetes quantities, such as `500m` and `8Gi`."""

import re
from decimal import Decimal

from ..store.errors import Invalid
from .fields import shown

_UNITS = {
    **{unit: Decimal(1000) ** power for power, unit in enumerate([*"num", "", *"kMGTPE"], -3)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(
    r"(?P<number>\+?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30}))"
    rf"(?:(?P<exponent>[eE][-+]?\d{{1,2}})|(?P<unit>{'|'.join(_UNITS)}))",
    re.ASCII,
)


def parse_quantity(value: object, place: str = "the value") -> Decimal:
    """The exact amount that a JSON number or a quantity stands for. It is never negative."""
    match = _QUANTITY.fullmatch(value.strip() if isinstance(value, str) else shown(value))
    if not match:
        raise Invalid(
            f"{place} must be a quantity from 0, such as 2, 1.5, 500m or 8Gi, not {shown(value)}"
        )
    amount = Decimal(match["number"] + (match["exponent"] or "")) * _UNITS[match["unit"] or ""]
    if amount >= 2**63:
        raise Invalid(f"{place} is too large: {shown(value)}")
    return amount


def to_number(amount: Decimal) -> int | float:
    return int(amount) if amount == int(amount) else float(amount)
