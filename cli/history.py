"""`numaledger history`: the events, one to a line."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from .options import Command, on_node
from .output import name_of, safe, warn, when

if TYPE_CHECKING:
    from ..api.client import Client

PAGE = 1000
COLOURS = {"allocate": "green", "refuse": "red", "move": "magenta", "resize": "cyan"}
TIME = "RFC 3339, a date, or an age such as 15m."


def history_options(command: Command) -> Command:
    for add in reversed(
        (
            click.option("--pod", help="A UID, namespace/name, or a name in any namespace."),
            click.option("--namespace"),
            click.option(
                "--kind", multiple=True, help="allocate, release, refuse, move and so on."
            ),
            click.option("--cpu", type=int, help="Events that gave or took this CPU."),
            click.option("--numa", type=int, help="Events on this NUMA node."),
            click.option("--actor"),
            click.option("--since", metavar="TIME", help=TIME),
            click.option("--until", metavar="TIME", help=TIME),
            click.option("--after", type=int, metavar="SEQ", help="Start after this event."),
            click.option("--order", type=click.Choice(["asc", "desc"]), default="asc"),
            click.option("--limit", type=click.IntRange(1), help="Only the first so many."),
            click.option(
                "-n",
                "--last",
                type=click.IntRange(1),
                help="Only the latest so many, oldest first.",
            ),
        )
    ):
        command = add(command)
    return command


@click.command()
@history_options
@click.option(
    "-f", "--follow", is_flag=True, help="Go on with new events; --json gives one a line."
)
@on_node()
def history(
    client: "Client",
    limit: int | None,
    last: int | None,
    follow: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    """List the decisions made on a node."""
    ordered = limit or filters["order"] == "desc"
    if (last and (ordered or filters["after"])) or (follow and (ordered or filters["until"])):
        raise click.UsageError("--last and --follow list up to the latest event, oldest first")
    pod = filters["pod"]
    if pod and "/" not in pod and not client.get("/v1/events", pod=pod, limit=1)["events"]:
        filters["name"] = filters.pop("pod")
    if follow:
        with suppress(KeyboardInterrupt):  # That is how following ends.
            (_print_as_lines if as_json else print_events)(_following(client, last, filters))
    else:
        events = _latest(client, last, filters) if last else _listed(client, limit, filters)
        (print_as_json if as_json else _print_or_say_none)(events)


def _print_or_say_none(events: Iterable[Any]) -> None:
    rest = iter(events)
    if first := next(rest, None):
        print_events(chain([first], rest))
    else:
        warn("no event matches", "note")


def _listed(client: "Client", limit: int | None, filters: dict[str, Any]) -> Iterable[Any]:
    pages = client.pages(limit=min(limit or PAGE, PAGE), **filters)
    first = next(pages)  # So that a bad filter fails before anything is printed.
    return islice((event for page in chain([first], pages) for event in page), limit)


def _latest(client: "Client", last: int, filters: dict[str, Any]) -> Iterable[Any]:
    return list(_listed(client, last, {**filters, "order": "desc"}))[::-1]


def _following(client: "Client", last: int | None, filters: dict[str, Any]) -> Iterator[Any]:
    """Like `tail -f`: the latest ten, unless told where to start, and then each new one."""
    seq = client.get("/v1/assignment")["seq"]
    told = not last and (filters["since"] or filters["after"] is not None)
    for event in _listed(client, None, filters) if told else _latest(client, last or 10, filters):
        seq = max(seq, event["seq"])
        yield event
    yield from client.follow(**{**filters, "after": seq, "order": None, "since": None})


def _print_as_lines(events: Iterable[Any]) -> None:
    for event in events:
        click.echo(json.dumps(event))


def print_events(events: Iterable[Any], with_node: bool = False) -> None:
    for event in events:
        node = f"{safe(event['node'])}  " if with_node else ""
        kind, time = event["kind"], when(event["time"])
        click.echo(
            f"{node}{event['seq']:>6}  {time}  "
            f"{click.style(f'{kind:<9}', fg=COLOURS.get(kind))}  {safe(_subject(event))}  "
            + click.style(
                safe(f"{event.get('actor', 'dry run')}: {event.get('reason', '')}"), dim=True
            )
        )


def print_as_json(events: Iterable[Any], **more: object) -> None:
    """One document, written as the pages arrive."""
    click.echo('{"events": [', nl=False)
    for number, event in enumerate(events):
        click.echo(f"{',' * bool(number)}\n{json.dumps(event)}", nl=False)
    rest = "".join(f", {json.dumps(name)}: {json.dumps(value)}" for name, value in more.items())
    click.echo(f"\n]{rest}}}")


def _subject(event: Any) -> str:
    if event["kind"] == "configure":
        return f"CPUs {event['topology']['online']}, reserved {event.get('reserved') or 'none'}"
    pod = event.get("request", event).get("pod")
    if event["kind"] == "observe":
        return _observation(event)
    who = name_of(pod) if pod else f"node {event['numa_node']}"
    if event["kind"] == "refuse":
        return f"{who} {event['code']}"
    cpus = event.get("cpus", "")
    if "previous" in event or event["kind"] == "reclaim":
        return f"{who} {event.get('previous') or 'none'} -> {cpus or 'none'}"
    return f"{who} {cpus}".rstrip()


def _observation(event: Any) -> str:
    since = f" since {when(event['since'])}" if "since" in event else ""
    if "pod" not in event:
        return f"{event['code']}{since}"
    who = " ".join(filter(None, [name_of(event["pod"]), event.get("container")]))
    wanted = f", wanted {event['wanted']}" if event.get("cpus") != event["wanted"] else ""
    return f"{who} {event['code']}{since}: on {event.get('cpus', 'unknown CPUs')}{wanted}"
