"""`numaledger fleet`'s questions. They only read, so a read-only database user will do."""

import json
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from functools import wraps
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from ..store.words import count
from .audits import (
    VERDICTS,
    Audits,
    end_with_verdict,
    parse_period,
    period_options,
    separation_options,
    show_separation,
)
from .exports import format_option, output_option, plain, write_export
from .history import history_options, print_as_json, print_events
from .options import Command, json_option, with_date
from .output import failure_as_json, name_of, print_json, print_table, say, warn, when

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from ..fleet.logs import Scope

MOST_LISTED = 20
COLOURS = {"current": "green", "flagged": "red", "failing": "yellow"}
database_option = click.option(
    "--database",
    required=True,
    metavar="URL",
    help="A postgresql:// URL. Keep its password in PGPASSWORD, out of process listings.",
)


def on_fleet(command: Command) -> Command:
    """Give a command a `connection` to one moment of the database, and the `scope` asked for."""

    @database_option
    @click.option("--node", help="Only the logs of this node's name.")
    @click.option("--log", metavar="ID", help="Only this log.")
    @click.option("--part", type=click.IntRange(1, 2**31 - 1), help="Only this part of a log.")
    @json_option
    @wraps(command)
    def connected(database: str, **options: Any) -> None:
        with failure_as_json(options["as_json"]):
            from ..fleet.database import Database
            from ..fleet.logs import Scope

            scope = Scope(*map(options.pop, Scope._fields))
            options |= {end: with_date(options[end]) for end in options.keys() & {"since", "until"}}
            parse_period(options)
            with closing(Database(database)) as store, store.current() as connection:
                command(connection, scope, **options)

    return connected


def typed_only(command: click.Command) -> click.Command:
    """A variable that was set for a node, such as NUMALEDGER_NODE, must not narrow a question."""
    for option in command.params:
        if isinstance(option, click.Option) and option.name not in ("database", "as_json"):
            option.allow_from_autoenv = False
    return command


@typed_only
@click.command()
@on_fleet
def logs(connection: "Connection", scope: "Scope", as_json: bool) -> None:
    """List the logs with their state, and any faults and failing sources."""
    from ..fleet.logs import overview

    found = plain(overview(connection, scope))
    if as_json:
        print_json(found)
        return
    print_table(["NODE", "LOG", "PART", "EVENTS", "SIGNED", "STATE", ""], map(_row, found["logs"]))
    for one in found["faults"]:
        say(f"Fault {one['id']}, {one['code']}: {one['source']}: {one['detail']}", fg="red")
    for one in found["accepted"]:
        who = f"{one['accepted_by']} at {when(one['accepted'])}"
        say(
            f"Accepted fault {one['id']}, {one['code']}, by {who}: {one['source']}: {one['detail']}"
        )
    for one in found["failing"]:
        never = " (never collected)" if one["awaited"] else ""
        say(f"Failing: {one['source']}: {one['error'] or 'no visit has ended'}{never}", fg="yellow")


def _row(log: Any) -> list[object]:
    note = f"a gap before event {log['first']}" if log["gap"] else ""
    return [
        *(log["node"], log["log_id"], log["part"]),
        f"{log['first']}-{log['last']}" if log["first"] <= log["last"] else "none",
        when(log["signed"]),
        (log["state"], COLOURS.get(log["state"])),
        f"goes on from part {log['follows']}" if log["follows"] else note,
    ]


@typed_only
@click.command()
@history_options
@on_fleet
def history(
    connection: "Connection", scope: "Scope", last: int | None, as_json: bool, **filters: Any
) -> None:
    """List the decisions made on all nodes, in order of time."""
    from ..fleet import history as past

    if last and (filters["limit"] or filters["order"] == "desc" or filters["after"]):
        raise click.UsageError("--last lists up to the latest event, oldest first")
    if filters["pod"]:
        filters |= past.by_pod(connection, filters.pop("pod"))
    if last:
        filters |= {"order": "desc", "limit": last}
    doubts = _warned(connection, scope, filters["since"], filters["until"])
    found = past.history(connection, scope, **filters)
    # The first is read now, so that a failure comes before anything is printed.
    ordered: Iterable[Any] = [*found][::-1] if last else chain([*islice(found, 1)], found)
    events = (
        json.loads(one.line) | {"node": one.node, "log_id": one.log_id, "part": one.part}
        for one in ordered
    )
    if as_json:
        print_as_json(events, doubts=doubts)
        return
    if any(doubt["cause"] == "branched" for doubt in doubts):
        events = (one | {"node": f"{one['node']}, part {one['part']}"} for one in events)
    print_events(events, with_node=True)


@typed_only
@click.command()
@click.argument("pod")
@on_fleet
def where(connection: "Connection", scope: "Scope", pod: str, as_json: bool) -> None:
    """Where POD ran: a UID, namespace/name, or a name in any namespace."""
    from ..fleet.history import stays

    doubts = _warned(connection, scope)
    found = plain(stays(connection, scope, pod))
    if as_json:
        print_json({"stays": found, "doubts": doubts})
    else:
        print_table(["NODE", "POD", "UID", "CPUS", "SINCE", "STATUS"], map(_stay, found))


def _stay(stay: Any) -> list[object]:
    status = {
        "running": f"running, as of {when(stay['signed'])}",
        "released": f"released at {when(stay['until'] or '')}",
    }.get(stay["status"], stay["status"])
    pod, since = stay["pod"], when(stay["since"]) if stay["since"] else "unknown"
    return [stay["node"], name_of(pod), pod["uid"], stay["cpus"] or "-", since, status]


@typed_only
@click.command()
@output_option
@format_option
@on_fleet
def export(connection: "Connection", scope: "Scope", **writing: Any) -> None:
    """Write one node's history, under that node's own signature."""
    from ..fleet import spans

    if not scope.conditions():
        raise click.UsageError("give --node, --log or --part")
    doubts = _warned(connection, scope)
    chunks = spans.export(connection, spans.only_span(connection, scope))
    write_export(chunks, doubts=doubts, **writing)


@click.group(cls=Audits)
def audit() -> None:
    """Ask about a period, of every node. Exits 4 if there is no answer."""


@typed_only
@audit.command()
@separation_options
@period_options
@on_fleet
def separation(connection: "Connection", scope: "Scope", as_json: bool, **question: Any) -> None:
    """Did tenants A and B ever share, on any node? Each is a namespace, or a selector.

    Exits 0 if their separation held, 1 if it was violated, and 3 if that is unknown, as it is
    when either had no pod on any node.
    """
    from ..fleet.auditing import fleet_separation

    found = fleet_separation(connection, scope, **question)
    end_with_verdict(plain(found), as_json, _show_separations)


def _show_separations(found: Any) -> None:
    verdict, verdicts = found["verdict"], [log["verdict"] for log in found["logs"]]
    tally = ", ".join(f"{verdicts.count(one)} {one}" for one in VERDICTS if one in verdicts)
    reach = " as far as collected" if verdict == "held" else ""
    over = f"over {count(len(verdicts), 'log')} of {found['scope']}"
    summary = f"{verdict.capitalize()}{reach}, {over}: {tally or 'none audited'}"
    say(summary, fg=VERDICTS[verdict][1], bold=True)
    latest = sorted(found["ended"], key=lambda log: log["known_until"], reverse=True)
    for line in (
        *_some([f"In doubt: {doubt['detail']}" for doubt in found["doubts"]]),
        *(f"Not audited: {cause}" for cause in found["unread"]),
        *_some([*map(_ended, latest)]),
    ):
        say(line)
    for log in (log for log in found["logs"] if log["verdict"] != "held"):
        say()
        say(f"{log['node']}, log {log['log_id']}, part {log['part']}", bold=True)
        held = log["audit"]["verdict"] == "held"
        show_separation(log["audit"], " only as far as collected" if held else "")


def _ended(log: Any) -> str:
    how = "Left out" if log["left_out"] else "Ended"
    return f"{how}: {log['node']}, part {log['part']}: known up to {when(log['known_until'])}"


def _warned(connection: "Connection", scope: "Scope", *period: datetime | None) -> Any:
    """The doubts about an answer, once they have been told."""
    from ..fleet.doubts import doubts

    found = plain(doubts(connection, scope, *period))
    lacking = [one["detail"] for one in found if one["cause"] != "branched"]
    branched = [one["detail"] for one in found if one["cause"] == "branched"]
    for line in _some([f"events may be missing: {detail}" for detail in lacking]) + _some(branched):
        warn(line)
    return found


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - MOST_LISTED
    return [*lines[:MOST_LISTED], f"and {more:,} more, which --json lists"] if more > 0 else lines
