"""The options that commands share."""

import os
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
from click.core import ParameterSource

from ..store.cpuset import CpuSet
from ..store.errors import Invalid
from .output import failure_as_json, warn

Command = Callable[..., None]
FILE = click.Path(dir_okay=False, path_type=Path)


class Cpus(click.ParamType[CpuSet]):
    name = "cpus"

    def convert(self, value: Any, param: click.Parameter | None, ctx: Any) -> CpuSet:
        try:
            return CpuSet(value)
        except Invalid as error:
            self.fail(str(error), param, ctx)


class CpusOption(click.Option):
    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        """An empty variable means no CPUs, though click takes it for one that is not set."""
        return os.environ.get(self.envvar) if isinstance(self.envvar, str) else None


def cpus_option(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, cls=CpusOption, type=CPUS, help=help)


CPUS = Cpus()
at_option = click.option(
    "--at", metavar="SEQ|TIME", help="The node as it was: 41, 15m, 2027-01-31T02:41Z."
)
reason_option = click.option("--reason", help="Why, for the record.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show the outcome, and write nothing."
)
sysfs_option = click.option(
    "--sysfs",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that stands for /sys.",
)
plain_http_option = click.option("--plain-http", is_flag=True, help="Allow HTTP beyond loopback.")


def typed(name: str) -> bool:
    """Whether a parameter is on the command line, which wins over the environment."""
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def segment(text: str) -> str:
    """Text as one part of a URL's path, even if it is `..`."""
    return quote(text, safe="", errors="replace").replace(".", "%2E")


def on_node(required: bool = True) -> Callable[[Command], Command]:
    """Give a command a `client` for the ledger at `--db`, or the server at `--server`."""

    def decorate(command: Command) -> Command:
        @click.option("--db", type=FILE, help="A ledger on this machine.")
        @click.option("--server", metavar="URL", help="A server. Its token is NUMALEDGER_TOKEN.")
        @click.option("--token-file", type=FILE, help="Read the server's token from this file.")
        @click.option("--ca-file", type=FILE, help="Trust this certificate.")
        @plain_http_option
        @json_option
        @wraps(command)
        def connected(db: Path | None, server: str | None, **options: Any) -> None:
            remote = {key: options.pop(key) for key in ("token_file", "ca_file", "plain_http")}
            for key in options.keys() & {"at", "since", "until"}:
                options[key] = with_date(options[key])
            with failure_as_json(options["as_json"]):
                command(client=_connect(db, server, required, remote), **options)

        return connected

    return decorate


def with_date(moment: Any) -> Any:
    """`02:41` is the last such time, where it can only be UTC. Elsewhere it needs its `Z`."""
    match = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?(Z?)", str(moment))
    now = datetime.now(UTC)
    if not match or (now.astimezone().utcoffset() and not match[4]):
        return moment
    hour, minute, second = (int(part or 0) for part in match.groups()[:3])
    then = now.replace(hour=hour, minute=minute, second=second, microsecond=0)
    dated = f"{then - timedelta(days=then > now):%Y-%m-%dT%H:%M:%SZ}"
    warn(f"{moment} is taken as {dated}", "note")
    return dated


def _connect(db: Path | None, server: str | None, required: bool, remote: dict[str, Any]) -> Any:
    sources = [name for name in ("db", "server", "sysfs", "export") if typed(name)]
    if sources:
        db, server = db if "db" in sources else None, server if "server" in sources else None
    if len(sources) > 1 or (db and server):
        raise click.UsageError(f"give only one of: {', '.join(sources or ['db', 'server'])}")
    if not db and not server:
        if required:
            raise click.UsageError(
                "give --db FILE or --server URL, or set NUMALEDGER_DB or NUMALEDGER_SERVER"
            )
        return None
    from ..api.client import Client  # Slow to import, and not needed by all commands.

    client = Client.local(db) if db else Client.remote(str(server), **remote)
    return click.get_current_context().with_resource(client)
