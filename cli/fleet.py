"""`numaledger fleet`: collecting many nodes' logs in PostgreSQL."""

import math
import signal
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..api.addresses import Address
from ..api.credentials import self_signed
from ..fleet import sources
from ..store.errors import Invalid
from ..store.words import count
from .fleet_queries import audit, database_option, export, history, logs, where
from .logs import log_to_stderr
from .options import FILE, plain_http_option
from .output import say

if TYPE_CHECKING:
    from ..fleet.collector import Collector

SOME_FAILED, SOME_FLAGGED = 3, 4


class Seconds(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: Any) -> Any:
        if math.isnan(seconds := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number", param, ctx)
        return seconds


SECONDS = Seconds(0.01, 86400)


@click.group(commands=[logs, history, where, export, audit])
def fleet() -> None:
    """Keep every node's history in PostgreSQL, and ask across nodes."""


@fleet.command()
@database_option
@click.option(
    "--server",
    multiple=True,
    metavar="[NODE=]URL",
    help="A node's API. With NODE, its log must have that name. More may follow.",
)
@click.argument("more", nargs=-1, metavar="[[NODE=]URL]...")
@click.option(
    "--discover",
    metavar="NAMESPACE",
    help="Find the DaemonSet's pods there, and their certificates. Honours KUBECONFIG.",
)
@click.option("--token-file", type=FILE, help="An auditor's token; else NUMALEDGER_TOKEN.")
@click.option("--ca-file", type=FILE, help="Trust these certificates for each --server.")
@click.option(
    "--credentials",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with a NODE.token and a NODE.crt for each NODE=URL.",
)
@plain_http_option
@click.option("--once", is_flag=True, help="Bring each node up to date, and exit.")
@click.option(
    "--interval", type=SECONDS, default=5, show_default=True, help="Seconds between visits."
)
@click.option(
    "--timeout", type=SECONDS, default=10, show_default=True, help="Seconds for an answer."
)
@click.option("--metrics", metavar="HOST:PORT", help="Serve Prometheus metrics here.")
def collect(
    database: str, once: bool, interval: float, timeout: float, metrics: str | None, **finding: Any
) -> None:
    """Copy nodes' new events to the database. Several collectors can share the work.

    With --once it exits 0 if all are up to date, 3 if not, and 4 if one has an open fault.
    """
    find = _finder(**finding)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Any transaction is rolled back.
    from ..fleet.collector import Collector
    from ..fleet.database import Database
    from ..fleet.metrics import Metrics

    log_to_stderr()
    with closing(Database(database, writer=True)) as store:
        collector = Collector(store, find, timeout)
        if metrics:
            Metrics(collector).serve(address := Address.claim(metrics))
            say(f"Metrics are at http://{address.reachable}/metrics")
        if once:
            raise SystemExit(_once(collector))
        with suppress(KeyboardInterrupt):
            say(f"Collecting every {interval:g} s")
            collector.run(interval)


def _finder(
    server: Sequence[str], more: Sequence[str], discover: str | None, **access: Any
) -> Callable[[], Sequence[sources.Source]]:
    if bool(server or more) == bool(discover):
        raise click.UsageError("give either --server URL or --discover NAMESPACE")
    if discover:
        if access["credentials"]:
            raise click.UsageError("--credentials is for --server NODE=URL")
        from ..kube.client import connect

        sources.token(access["token_file"])
        return partial(sources.discovered, connect(), discover, access["token_file"])
    given = [sources.given(text, **access) for text in dict.fromkeys([*server, *more])]
    if len({source.name for source in given}) < len(set(given)):
        raise Invalid("two servers were given the same node's name")
    return lambda: given


def _once(collector: "Collector") -> int:
    try:
        flagged = collector.once()
    except KeyboardInterrupt:
        say(f"Stopped before every node was up to date. New events: {collector.events:,}")
        return SOME_FAILED
    failed, nodes = collector.outcomes["failed"], count(collector.outcomes.total(), "node")
    troubles = "".join(f"; {n} {how}" for how, n in (("failed", failed), ("flagged", flagged)) if n)
    say(f"Visited {nodes}{troubles}. New events: {collector.events:,}")
    if flagged or collector.outcomes["flagged"]:
        return SOME_FLAGGED
    return SOME_FAILED if failed else 0


@fleet.command()
@database_option
@click.argument("fault", type=click.IntRange(1, 2**31 - 1), required=False)
@click.option(
    "--source",
    allow_from_autoenv=False,
    help="Instead, stop waiting for one that never gave a log.",
)
def accept(database: str, fault: int | None, source: str | None) -> None:
    """Close a FAULT that `fleet logs` lists. A log that broke off then goes on in a new part."""
    if bool(fault) == bool(source):
        raise click.UsageError("give either a fault's number or --source")
    from ..fleet import faults
    from ..fleet.database import Database

    with closing(Database(database)) as store, store.current() as connection:
        if fault:
            faults.accept(connection, fault)
        if source:
            faults.accept_silence(connection, source)
    accepted = f"fault {fault}" if fault else f"that {source} gave nothing"
    say(f"Accepted {accepted}. All that was collected stays as it is.")


@fleet.command()
@click.option("--db", type=FILE, required=True, help="The ledger, which need not exist yet.")
@click.option("--tls-name", multiple=True, required=True, help="A name or address to be valid for.")
@click.option("-o", "--output", type=click.File("w"), default="-", help="Else standard output.")
def certificate(db: Path, tls_name: Sequence[str], output: Any) -> None:
    """Print a node's self-signed certificate, DB.crt, making it and DB.crt.key if need be."""
    output.write(self_signed(db.resolve(), tls_name)[0].read_text())
