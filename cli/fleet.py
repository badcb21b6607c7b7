"""`numaledger fleet`: collecting many nodes' logs in PostgreSQL."""

import signal
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..api.addresses import Address
from ..api.credentials import client_token, self_signed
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
SECONDS = click.FloatRange(0.01, 86400)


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

    With --once it exits 0 if all are up to date, 3 if a node failed, and 4 if one was flagged.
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
        from ..kube.client import connect

        client_token(access["token_file"])
        return partial(sources.discovered, connect(), discover, access["token_file"])
    given = [sources.given(text, **access) for text in dict.fromkeys([*server, *more])]
    if len({source.name for source in given}) < len(set(given)):
        raise Invalid("two servers were given the same node's name")
    return lambda: given


def _once(collector: "Collector") -> int:
    collector.once()
    outcomes = collector.outcomes
    troubles = "".join(f"; {outcomes[o]} {o}" for o in ("failed", "flagged") if outcomes[o])
    nodes = count(outcomes.total(), "node")
    say(f"Visited {nodes}{troubles}. New events: {collector.events:,}")
    return SOME_FLAGGED if outcomes["flagged"] else SOME_FAILED * bool(outcomes["failed"])


@fleet.command()
@database_option
@click.argument("fault", type=click.IntRange(1, 2**31 - 1))
def accept(database: str, fault: int) -> None:
    """Close a FAULT that `fleet logs` lists. A log that broke off then goes on in a new part."""
    from ..fleet import faults
    from ..fleet.database import Database

    with closing(Database(database)) as store, store.current() as connection:
        faults.accept(connection, fault)
    say(f"Accepted fault {fault}. All that was collected stays as it is.")


@fleet.command()
@click.option("--db", type=FILE, required=True, help="The ledger, which need not exist yet.")
@click.option("--tls-name", multiple=True, required=True, help="A name or address to be valid for.")
@click.option("-o", "--output", type=click.File("w"), default="-", help="Else standard output.")
def certificate(db: Path, tls_name: Sequence[str], output: Any) -> None:
    """Print a node's self-signed certificate, DB.crt, making it and DB.crt.key if need be."""
    output.write(self_signed(db.resolve(), tls_name)[0].read_text())
