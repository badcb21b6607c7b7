"""`numaledger rebalance`: moving running pods, by hand or by a plan."""

import re
import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from functools import wraps
from typing import IO, TYPE_CHECKING, Any

import click

from ..store.cpuset import CpuSet
from .history import print_events
from .loading import read_requests
from .options import CPUS, Command, dry_run_option, on_node, reason_option
from .output import finish, print_json, print_table, say, warn

if TYPE_CHECKING:
    from ..api.client import Client

Goal = dict[str, object]
FIGURES = {
    "free": "free CPUs",
    "largest_free": "most free on one node",
    "fragmentation": "fragmentation",
    "shared_pool": "CPUs in the shared pool",
    "cordoned": "cordoned CPUs",
    "numa_splits": "pods split over nodes",
    "l3_splits": "pods split over L3 groups",
    "sharing_cores": "pods sharing a core",
    "degraded": "degraded pods",
}


@click.group()
def rebalance() -> None:
    """Move running pods to other CPUs, by hand or by a plan that is shown first."""


@rebalance.command()
@click.argument("moves", nargs=-1, required=True, metavar="POD=CPUS|POD=node:N...")
@click.option("--reason", required=True, help="Why, for the record.")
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
    node = _read_node(target)
    return {"pod": pod, "cpus": target} if node is None else {"pod": pod, "numa_node": node}


def _read_node(text: str) -> int | None:
    return int(node[1]) if (node := re.fullmatch(r"node[: ]?([0-9]{1,4})", text)) else None


def planning(describe: Callable[..., Goal]) -> Command:
    """Make a command of a function that says what its goal takes: show the plan, ask, apply."""

    @click.option(
        "--max-moves", type=int, help="Move at most this many pods.  [default for fit: 2]"
    )
    @reason_option
    @click.option(
        "--yes", "-y", is_flag=True, allow_from_autoenv=False, help="Apply the plan without asking."
    )
    @dry_run_option
    @on_node()
    @wraps(describe)
    def command(
        client: "Client", reason: str | None, yes: bool, dry_run: bool, as_json: bool, **given: Any
    ) -> None:
        goal = {"goal": describe.__name__, "max_moves": given.pop("max_moves"), **describe(**given)}
        goal = {key: value for key, value in goal.items() if value is not None}
        plan = client.call("POST", "/v1/rebalance/plan", goal)
        applying = not dry_run and bool(plan["moves"] or plan["cordoned"] is not None)
        if not as_json or (applying and not yes):
            with redirect_stdout(sys.stderr) if as_json else nullcontext():
                _show(plan)
        if not applying:
            finish(plan, dry_run, as_json)
            return
        if not yes:
            _ask()
        body = {key: plan[key] for key in ("moves", "cordoned", "expect_seq")}
        why = f"{plan['goal']}: {plan['summary']}"[:500] if reason is None else reason
        result = client.call("POST", "/v1/rebalance", {**body, "reason": why})
        if as_json:
            print_json({**plan, "applied": result})
        else:
            seq = result["seq"]
            reverse = f" To reverse it: numaledger rebalance undo {seq}" if plan["undoable"] else ""
            say(f"Applied, up to seq {seq}.{reverse}")

    return command


def _ask() -> None:
    if not sys.stdin.isatty():
        raise click.ClickException("nothing was applied: there is no terminal, so give --yes")
    click.confirm("Apply this plan?", abort=True, err=True)


def _show(plan: dict[str, Any]) -> None:
    say(plan["summary"], bold=True)
    if plan["moves"]:
        say()
        print_table(["POD", "FROM", "TO"], map(_move_row, plan["moves"]))
    before, after = plan["before"], plan["after"]
    if changed := [key for key in before if before[key] != after[key]]:
        say()
        rows = ([FIGURES.get(key, key), before[key], after[key]] for key in changed)
        print_table(["FIGURE", "BEFORE", "AFTER"], rows)
    if plan["touched"]:
        say()
        say("Cpusets that change:")
        for line in plan["touched"]:
            say(f"  {line}")
        say()
    for blocker in plan["blockers"]:
        warn(blocker, "blocked")
    for warning in plan["warnings"]:
        warn(warning)
    if not plan["exhaustive"]:
        warn("the search was cut short, so there may be a better plan")


def _move_row(move: dict[str, Any]) -> list[str]:
    nodes = CpuSet([move["numa_node"]] if "numa_node" in move else move.get("numa_nodes", ()))
    target = move.get("cpus") or (f"node {nodes}" if nodes else "any node")
    cores = f", cores: {move['cores']}" if "cores" in move else ""
    return [
        move["name"],
        move["previous"],
        ("stays" if target == move["previous"] else target) + cores,
    ]


@rebalance.command()
@click.argument("pod", required=False)
@click.option("-f", "--file", type=click.File("rb"), help="A request or a Pod, in place of POD.")
@planning
def fit(pod: str | None, file: IO[bytes] | None) -> Goal:
    """Make room for a pod, or a resize, that was refused. Its next try then succeeds."""
    requests = read_requests(file) if file else []
    if len(requests) + (pod is not None) != 1:
        raise click.UsageError("give one pod: by name, or in a file with -f")
    return {"pod": pod, "request": requests[0] if requests else None}


@rebalance.command()
@click.argument("pod", required=False)
@planning
def consolidate(pod: str | None) -> Goal:
    """Bring a split pod, or every one, onto one NUMA node or into one L3 group."""
    return {"pod": pod}


@rebalance.command()
@click.argument("pod")
@planning
def isolate(pod: str) -> Goal:
    """Clear a pod's sibling threads, and keep them clear."""
    return {"pod": pod}


@rebalance.command()
@click.argument("target", required=False, metavar="[CPUS|node:N]")
@planning
def evacuate(target: str | None) -> Goal:
    """Empty and cordon some CPUs or a NUMA node. With neither, repair degraded pods."""
    node = _read_node(target or "")
    return {"cpus": target} if node is None else {"numa_node": node}


@rebalance.command()
@click.argument("seq", required=False, type=int)
@planning
def undo(seq: int | None) -> Goal:
    """Reverse the latest rebalance, or the one that event SEQ is part of."""
    return {"seq": seq}


@rebalance.command()
@click.argument("target", required=False, metavar="[CPUS|node:N]")
@reason_option
@dry_run_option
@on_node()
def uncordon(
    client: "Client", target: str | None, reason: str | None, dry_run: bool, as_json: bool
) -> None:
    """Give cordoned CPUs, or all of them, to dedicated pods again. No pod moves."""
    now = client.get("/v1/assignment")
    cordoned = CpuSet(now["cordoned"])
    lifted = cordoned if target is None else cordoned & _cpus_of(client, target)
    why = f"uncordon {lifted}"[:500] if reason is None else reason
    body = {"moves": [], "cordoned": cordoned - lifted, "reason": why, "expect_seq": now["seq"]}
    result = client.call("POST", "/v1/rebalance", body, dry_run=dry_run)
    if not as_json:
        done = f"Uncordoned: {lifted}." if lifted else "There is nothing to uncordon."
        say(f"{done} Still cordoned: {cordoned - lifted or 'none'}.")
    finish(result, dry_run, as_json)


def _cpus_of(client: "Client", target: str) -> CpuSet:
    if (wanted := _read_node(target)) is None:
        return CPUS(target) or CpuSet()
    for node in client.get("/v1/topology")["numa_nodes"]:
        if node["id"] == wanted:
            return CpuSet(node["cpus"])
    raise click.UsageError(f"there is no NUMA node {wanted}")
