"""`numaledger history`: the events, one to a line."""

import json
from collections.abc import Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from .options import on_node
from .output import name_of, safe

if TYPE_CHECKING:
    from ..api.client import Client

PAGE = 1000
COLOURS = {"allocate": "green", "refuse": "red", "move": "magenta", "resize": "cyan"}
TIME = "RFC 3339, a date, or an age such as 15m."


@click.command()
@click.option("--pod", help="A UID, or namespace/name.")
@click.option("--namespace")
@click.option("--kind", multiple=True, help="allocate, release, refuse, move and so on.")
@click.option("--cpu", type=int, help="Events that gave or took this CPU.")
@click.option("--numa", type=int, help="Events on this NUMA node.")
@click.option("--actor")
@click.option("--since", metavar="TIME", help=TIME)
@click.option("--until", metavar="TIME", help=TIME)
@click.option("--after", type=int, metavar="SEQ", help="Start after this event.")
@click.option("--order", type=click.Choice(["asc", "desc"]), default="asc")
@click.option("--limit", type=click.IntRange(1), help="Only the first so many.")
@click.option("-n", "--last", type=click.IntRange(1), help="Only the latest so many, oldest first.")
@on_node()
def history(
    client: "Client", limit: int | None, last: int | None, as_json: bool, **filters: Any
) -> None:
    """List the decisions made on a node."""
    if last and (limit or filters["after"] or filters["order"] == "desc"):
        raise click.UsageError("--last goes with none of --limit, --after and --order")
    if last:
        filters["order"], limit = "desc", last
    pages = client.pages(limit=min(limit or PAGE, PAGE), **filters)
    events: Iterable[Any] = islice(chain(next(pages), chain.from_iterable(pages)), limit)
    (_print_as_json if as_json else print_events)(reversed(list(events)) if last else events)


def print_events(events: Iterable[Any]) -> None:
    for event in events:
        kind, time = event["kind"], event.get("time", "")[:19]
        click.echo(
            f"{event['seq']:>6}  {time}Z  {click.style(f'{kind:<9}', fg=COLOURS.get(kind))}  "
            f"{safe(_subject(event))}  "
            + click.style(
                safe(f"{event.get('actor', 'dry run')}: {event.get('reason', '')}"), dim=True
            )
        )


def _print_as_json(events: Iterable[Any]) -> None:
    """One document, written as the pages arrive."""
    click.echo('{"events": [', nl=False)
    for number, event in enumerate(events):
        click.echo(f"{',' * bool(number)}\n{json.dumps(event)}", nl=False)
    click.echo("\n]}")


def _subject(event: Any) -> str:
    if event["kind"] == "configure":
        return f"CPUs {event['topology']['online']}, reserved {event.get('reserved') or 'none'}"
    pod = event.get("request", event).get("pod")
    who = name_of(pod) if pod else f"node {event['numa_node']}"
    if event["kind"] == "refuse":
        return f"{who} {event['code']}"
    cpus = event.get("cpus", "")
    if "previous" in event or event["kind"] == "reclaim":
        return f"{who} {event.get('previous') or 'none'} -> {cpus or 'none'}"
    return f"{who} {'unknown' if cpus is None else cpus}".rstrip()
