"""`numaledger demo`: a served sample node, to look around in."""

import shlex
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from .options import FILE
from .output import say
from .serve import run_server, server_options

TRY = """
A sample two-socket node, with a day of history, is at {url}

Open its dashboard, signed in:

  {url}/#token={quoted}

Or in another terminal:

  export NUMALEDGER_SERVER={url} NUMALEDGER_TOKEN={token}{path}
  numaledger status
  numaledger history --last 20
  numaledger neighbours checkout
  numaledger rebalance move batch/encode=node:0 --reason "trying it" --dry-run
  numaledger export -o history.jsonl && numaledger verify history.jsonl
  curl -H "Authorization: Bearer $NUMALEDGER_TOKEN" $NUMALEDGER_SERVER/v1/assignment

Ctrl-C stops it.
"""


@click.command()
@click.option(
    "--db",
    type=FILE,
    allow_from_autoenv=False,
    help="Keep the sample ledger here; else it goes when this stops.",
)
@click.option("--node", default="sample-node", allow_from_autoenv=False, help="Its name.")
@server_options
def demo(db: Path | None, node: str, **options: Any) -> None:
    """Serve a sample node. Nothing on this machine is read or pinned."""
    from .sample import write_sample

    with tempfile.TemporaryDirectory(prefix="numaledger-") as folder:
        db = db or Path(folder, "sample.db")
        run_server(db, partial(write_sample, db, node), _announce, **options)


def _announce(url: str, token: str, token_place: str) -> None:
    program = Path(sys.argv[0]).absolute()
    on_path = shutil.which("numaledger") == str(program)
    path = "" if on_path else f" PATH={shlex.quote(str(program.parent))}:$PATH"
    text = TRY.format(url=url, token=shlex.quote(token), quoted=quote(token, safe=""), path=path)
    for line in text.splitlines():
        say(line)
