"""Moments as people type them."""

import re
from datetime import UTC, datetime, timedelta

from .errors import Invalid

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw]) ?")
_AGO = re.compile(rf"-?(?:{_SPAN.pattern}){{1,5}}(?:ago)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
# A `+` that nobody escaped in a URL arrives as a space.
_OFFSET = re.compile(r"(?<=:[0-9]{2})(\.[0-9]+)? (?=[0-9]{2}:?[0-9]{2}$)")
_GO_ZONE = re.compile(r"(?<=[+-][0-9]{4}) [A-Z]{3,5}$")  # As in `+0000 UTC`, which kubectl prints.
_EXAMPLES = "2027-01-31T02:41:00Z, 2027-01-31 (in UTC) or 15m (ago)"


def parse_time(text: str, end: bool = False) -> datetime:
    """A date alone is its first moment in UTC or, as the `end` of a period, its last."""
    text = text.strip()
    shown = repr(text[:60])
    try:
        if text == "now" or _AGO.fullmatch(text):
            seconds = sum(float(number) * _SECONDS[unit] for number, unit in _SPAN.findall(text))
            return datetime.now(UTC) - timedelta(seconds=seconds)
        if _DATE.fullmatch(text):
            return datetime.fromisoformat(text + "T23:59:59.999999" * end).replace(tzinfo=UTC)
        if _DATE.match(text):
            spelt = _OFFSET.sub(r"\1+", _GO_ZONE.sub("", text.upper())).replace(" UTC", "Z")
            return aware(datetime.fromisoformat(re.sub(" (?=[+-])", "", spelt)))
    except Invalid:
        raise
    except (ValueError, OverflowError) as error:
        raise Invalid(f"{shown} is not a time ({error}); write one like {_EXAMPLES}") from None
    if re.match(r"[0-9]{1,2}[/.-][0-9]{1,2}[/.-][0-9]", text):
        cause = "is ambiguous: the day or the month may come first"
    elif re.match(r"[0-9]{1,2}:[0-9]{2}", text):
        cause = "is ambiguous: it has no date"
    elif text.isdigit():
        cause = "is ambiguous: it has no unit"
    else:
        cause = "is not a time"
    raise Invalid(f"{shown} {cause}; write one like {_EXAMPLES}")


def parse_moment(text: str, end: bool = False) -> int | datetime:
    """A seq or a time."""
    return int(text) if re.fullmatch(r" *[0-9]{1,18} *", text) else parse_time(text, end)


def check_period(since: datetime | None, until: datetime | None) -> None:
    if since and until and since > until:
        raise Invalid(f"since ({since}) is later than until ({until})")


def aware(time: datetime) -> datetime:
    if time.tzinfo is None:
        raise Invalid(
            f"{time} is ambiguous: it has no time zone; add Z for UTC, or an offset like +02:00"
        )
    try:
        return time.astimezone(UTC)
    except OverflowError:
        raise Invalid(f"{time} is outside the years 1 to 9999 in UTC") from None
