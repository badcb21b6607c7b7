"""`numaledger fleet`'s questions. They only read, so a read-only database user will do."""

import json
from collections.abc import Iterable
from contextlib import closing
from functools import wraps
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from ..store.errors import LedgerError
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
from .options import Command, _dated, json_option
from .output import name_of, print_json, print_table, say, warn, when

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from ..fleet.logs import Scope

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
        try:
            from ..fleet.database import Database
            from ..fleet.logs import Scope

            scope = Scope(*map(options.pop, Scope._fields))
            options |= {end: _dated(options[end]) for end in options.keys() & {"since", "until"}}
            parse_period(options)
            with closing(Database(database)) as store, store.current() as connection:
                command(connection, scope, **options)
        except LedgerError as error:
            if options["as_json"]:
                print_json({"code": error.code, "detail": str(error), "numbers": error.numbers})
            raise

    return connected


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
    for one in found["failing"]:
        say(f"Failing: {one['source']}: {one['error']}", fg="yellow")


def _row(log: Any) -> list[object]:
    note = f"a gap before event {log['first']}" if log["gap"] else ""
    return [
        *(log["node"], log["log_id"], log["part"]),
        f"{log['first']}-{log['last']}" if log["first"] <= log["last"] else "none",
        when(log["signed"]),
        (log["state"], COLOURS.get(log["state"])),
        f"goes on from part {log['follows']}" if log["follows"] else note,
    ]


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
    found = past.history(connection, scope, **filters)
    # The first is read now, so that a failure comes before anything is printed.
    ordered: Iterable[Any] = [*found][::-1] if last else chain([*islice(found, 1)], found)
    events = (json.loads(one.line) | {"node": one.node, "log_id": one.log_id} for one in ordered)
    print_as_json(events) if as_json else print_events(events, with_node=True)
    _tell_of_gaps(connection, scope)


@click.command()
@click.argument("pod")
@on_fleet
def where(connection: "Connection", scope: "Scope", pod: str, as_json: bool) -> None:
    """Where POD ran: a UID, namespace/name, or a name in any namespace."""
    from ..fleet.history import stays

    _tell_of_gaps(connection, scope)
    found = plain(stays(connection, scope, pod))
    if as_json:
        print_json({"stays": found})
    else:
        print_table(["NODE", "POD", "UID", "CPUS", "SINCE", "STATUS"], map(_stay, found))


def _stay(stay: Any) -> list[object]:
    status = {
        "running": f"running, as of {when(stay['signed'])}",
        "released": f"released at {when(stay['until'] or '')}",
    }.get(stay["status"], stay["status"])
    pod, since = stay["pod"], when(stay["since"]) if stay["since"] else "unknown"
    return [stay["node"], name_of(pod), pod["uid"], stay["cpus"] or "-", since, status]


@click.command()
@output_option
@format_option
@on_fleet
def export(connection: "Connection", scope: "Scope", **writing: Any) -> None:
    """Write one node's history, under that node's own signature."""
    from ..fleet import spans

    if not scope.conditions():
        raise click.UsageError("give --node, --log or --part")
    write_export(spans.export(connection, spans.only_span(connection, scope)), **writing)
    _tell_of_gaps(connection, scope)


@click.group(cls=Audits)
def audit() -> None:
    """Ask about a period, of every node. Exits 4 if there is no answer."""


@audit.command()
@separation_options
@period_options
@on_fleet
def separation(connection: "Connection", scope: "Scope", as_json: bool, **question: Any) -> None:
    """Did tenants A and B ever share, on any node? Each is a namespace, or a selector.

    Exits 0 if their separation held, 1 if it was violated, and 3 if that is unknown.
    """
    from ..fleet.auditing import fleet_separation

    found = plain(fleet_separation(connection, scope, **question))
    (print_json if as_json else _show_separations)(found)
    end_with_verdict(found)


def _show_separations(found: Any) -> None:
    verdict, verdicts = found["verdict"], [log["verdict"] for log in found["logs"]]
    tally = ", ".join(f"{verdicts.count(one)} {one}" for one in VERDICTS if one in verdicts)
    summary = (
        f"{verdict.capitalize()}, over {count(len(verdicts), 'log')}: {tally or 'none audited'}"
    )
    say(summary, fg=VERDICTS[verdict][1], bold=True)
    for cause in found["unread"]:
        say(f"Not audited: {cause}")
    for log in (log for log in found["logs"] if log["verdict"] != "held"):
        say()
        say(f"{log['node']}, log {log['log_id']}, part {log['part']}", bold=True)
        if log["incomplete"]:
            say("This log is flagged or behind, so its node may have done more than this.")
        show_separation(log["audit"])


def _tell_of_gaps(connection: "Connection", scope: "Scope") -> None:
    from ..fleet.logs import incomplete

    if found := incomplete(connection, scope):
        logs = count(found, "log")
        warn(f"events may be missing, for a gap or a fault in {logs}; see `numaledger fleet logs`")
