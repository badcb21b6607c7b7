"""Printing, such that no pod's name or reason can act on the terminal."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from ..store.errors import LedgerError


def safe(text: object) -> str:
    """Characters that do not print are spelt out, as in `\\x1b`."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: object = "", **style: Any) -> None:
    click.echo(click.style(safe(text), **style) if style else safe(text))


def warn(text: object, label: str = "warning") -> None:
    colour = "yellow" if label in ("warning", "note") else "red"
    click.echo(f"{click.style(label + ':', fg=colour, bold=True)} {safe(text)}", err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


@contextmanager
def failure_as_json(as_json: bool) -> Iterator[None]:
    """A program that asked for JSON gets a failure's code too, before the message for people."""
    try:
        yield
    except LedgerError as error:
        if as_json:
            print_json({"code": error.code, "detail": str(error), "numbers": error.numbers})
        raise


def finish(result: object, dry_run: bool, as_json: bool) -> None:
    """End a command that writes."""
    if as_json:
        print_json(result)
    elif dry_run:
        say("This was a dry run: nothing was written.")


def name_of(pod: dict[str, str]) -> str:
    return f"{pod['namespace']}/{pod['name']}"


def when(time: str) -> str:
    """A stored time, to the second."""
    return f"{time[:19]}Z"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never cut or wrapped. A cell is a value, or a value and a colour."""
    cells = [[(heading, None) for heading in headings], *([*map(_cell, row)] for row in rows)]
    widths = [max(len(text) for text, _ in column) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        padded = (
            click.style(text, fg=colour, bold=not number) + " " * (width - len(text))
            for (text, colour), width in zip(row, widths, strict=True)
        )
        click.echo("  ".join(padded).rstrip())


def _cell(cell: object) -> tuple[str, Any]:
    value, colour = cell if isinstance(cell, tuple) else (cell, None)
    return safe(value), colour
