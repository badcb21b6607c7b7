"""`numaledger rebalance`: moving running pods."""

import re
from typing import TYPE_CHECKING

import click

from .history import print_events
from .options import dry_run_option, on_node, option
from .output import finish, say, warn

if TYPE_CHECKING:
    from ..api.client import Client


@click.group()
def rebalance() -> None:
    """Move running pods to other CPUs."""


@rebalance.command()
@click.argument("moves", nargs=-1, required=True, metavar="POD=CPUS|POD=node:N...")
@option("--reason", required=True, help="Why, for the record.")
@click.option("--expect-seq", type=int, help="Move only if the node has not changed since this.")
@dry_run_option
@on_node()
def move(
    client: "Client",
    moves: tuple[str, ...],
    reason: str,
    expect_seq: int | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Move pods by hand, all at once or not at all, so that two can swap.

    For example: numaledger rebalance move shop/db=node:1 batch/encode=2-3 --reason "noisy"
    """
    body = {"moves": list(map(_read_move, moves)), "reason": reason, "expect_seq": expect_seq}
    result = client.call("POST", "/v1/rebalance", body, dry_run=dry_run)
    if not as_json:
        print_events(result["events"])
        if not result["events"]:
            say("Every pod is there already.")
        for warning in result["warnings"]:
            warn(warning)
    finish(result, dry_run, as_json)


def _read_move(text: str) -> dict[str, object]:
    pod, _, target = text.rpartition("=")
    if not pod:
        raise click.UsageError(f"write {text!r} as POD=CPUS, or POD=node:N")
    if node := re.fullmatch(r"node[: ]?([0-9]{1,4})", target):
        return {"pod": pod, "numa_node": int(node[1])}
    return {"pod": pod, "cpus": target}
