"""`numaledger simulate`: policies side by side, on recorded or synthetic demand."""

import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import click
from msgspec.structs import replace

from ..audit import Evidence
from ..policies import simulation
from ..policies.simulation import Case, Report
from ..policies.traces import Step, arrivals_of, recorded, synthetic
from ..store.cpuset import CpuSet
from ..store.decisions import Configure
from ..store.errors import Invalid
from ..store.records import to_json
from ..store.request import NumaMode
from ..store.shapes import SHAPES
from ..store.state import State
from ..store.topology import Topology
from ..store.words import count, cpu_list, node_list
from .loading import BUILT_IN, load_policy
from .options import FILE, cpus_option, json_option, sysfs_option, typed
from .output import print_json, print_table, say

FEWEST_CPUS = 4  # With fewer to give, a policy has next to no choice.
RARE = ("rejected", "raised", "resizes_refused", "moves")  # Shown only if some policy has any.
COUNTS = ("placed", "refused", "avoidable", *RARE, "numa_splits", "l3_splits", "core_splits")


@click.command(context_settings={"show_default": True})
@click.argument("export", type=FILE, required=False)
@click.option(
    "--policy",
    "names",
    metavar="MODULE:FUNCTION",
    multiple=True,
    default=[BUILT_IN],
    help="Repeat it to compare others with the first.",
)
@sysfs_option
@click.option(
    "--shape", type=click.Choice([*SHAPES]), help="A made-up machine: its sockets and CPUs."
)
@cpus_option("--reserved", "'' for none. Else the export's, or the first core.")
@click.option("--seed", default=0, help="Chooses the synthetic trace.")
@click.option("--arrivals", type=click.IntRange(1), default=1000, help="How many synthetic pods.")
@click.option("--load", default=0.8, help="The share of the CPUs that they ask for, on average.")
@click.option("--numa", type=click.Choice(get_args(NumaMode)), default="prefer", help="Their mode.")
@json_option
def simulate(
    export: Path | None,
    names: tuple[str, ...],
    sysfs: Path | None,
    shape: str | None,
    reserved: CpuSet | None,
    as_json: bool,
    **churn: Any,
) -> None:
    """Run an export's demand, or a synthetic trace, through policies. Nothing is written."""
    if export and (stray := [f"--{name}" for name in churn if typed(name)]):
        raise click.UsageError(f"an export has its own demand; leave out {', '.join(stray)}")
    topology = _machine(sysfs, shape, typed_only=bool(export))
    if export:
        start, trace = _replayed(export, topology, reserved if typed("reserved") else None)
    else:
        start = _empty(topology or Topology.from_sysfs("/sys"), reserved)
        if not topology and len(start.free) < FEWEST_CPUS:
            raise click.UsageError(
                f"this machine has only {count(len(start.free), 'CPU')} to give; "
                "pass an export, --sysfs DIR, or a shape such as --shape 2s-256"
            )
        trace = synthetic(start, **churn)
    with redirect_stdout(sys.stderr):  # What a policy prints is no part of the report.
        report = simulation.simulate(start, trace, {name: load_policy(name) for name in names})
    if as_json:
        setting = {"online": start.topology.online, "reserved": start.reserved}
        demand = {"export": click.format_filename(export)} if export else churn
        print_json(json.loads(to_json({**setting, "demand": demand, **report._asdict()})))
        return
    made_up = "seed {seed}, load {load:g}, numa: {numa}".format(**churn)
    _show(report, start, str(export or made_up))


def _machine(sysfs: Path | None, shape: str | None, typed_only: bool) -> Topology | None:
    if typed_only or typed("sysfs") or typed("shape"):
        sysfs, shape = sysfs if typed("sysfs") else None, shape if typed("shape") else None
    if sysfs and shape:
        raise click.UsageError("give only one of --sysfs and --shape")
    if sysfs:
        return Topology.from_sysfs(sysfs)
    return SHAPES[shape]() if shape else None


def _empty(topology: Topology, reserved: CpuSet | None) -> State:
    return State.empty(topology, topology.cores[0] if reserved is None else reserved)


def _replayed(
    export: Path, topology: Topology | None, reserved: CpuSet | None
) -> tuple[State, Iterator[Step]]:
    """The log's changes of machine and settings mean nothing on another machine."""
    opening, events, *_ = Evidence(export).stretch()
    trace = recorded(chain(arrivals_of(opening) if opening else (), events))
    if topology:
        return _empty(topology, reserved), (s for s in trace if not isinstance(s, Configure))
    if reserved is not None:
        trace = (replace(s, reserved=reserved) if isinstance(s, Configure) else s for s in trace)
    first = next(trace, None)
    if not isinstance(first, Configure):
        raise Invalid(f"{export} does not start with a machine; pass --sysfs DIR or --shape NAME")
    return State.empty(first.topology, first.reserved), chain([first], trace)


def _show(report: Report, start: State, demand: str) -> None:
    scores, topology = report.scores, start.topology
    arrivals = max(score.arrivals for score in scores.values())
    say(
        f"{arrivals} arrival{'s' * (arrivals != 1)} ({demand}) on "
        f"{count(len(topology.online), 'CPU')} in {count(len(topology.cpu_nodes), 'NUMA node')}, "
        f"reserving {start.reserved or 'none'}",
        bold=True,
    )
    shown = [c for c in COUNTS if c not in RARE or any(getattr(s, c) for s in scores.values())]
    print_table(
        ["POLICY", *(column.replace("_", " ").upper() for column in shown), "MEDIAN µs", "P99 µs"],
        (
            [name, *(getattr(score, c) for c in shown), score.median_us or "-", score.p99_us or "-"]
            for name, score in scores.items()
        ),
    )
    for score in scores.values():
        if score.first_fault:
            _show_case("First fault", score.first_fault)
    for case in report.differences:
        _show_case("First difference", case)
    first, *others = scores
    for name in others:
        if not any(name in case.answers for case in report.differences):
            say()
            say(f"{name} gave the same answers as {first}.")


def _show_case(title: str, case: Case) -> None:
    request, seq = case.request, f" (seq {case.seq})" if case.seq else ""
    say()
    say(f"{title}, at request {case.number}{seq}", bold=True)
    say(
        f"{request.pod} asks for {count(request.cpus, f'{request.qos} CPU')}, "
        f"numa: {request.numa}. Free: {case.free or 'none'}"
    )
    for name, answer in case.answers.items():
        nodes = f" on {node_list(answer.numa_nodes)}" if answer.numa_nodes else ""
        say(f"  {name}: {cpu_list(answer.cpus) if answer.cpus else answer.outcome}{nodes}")
        for pod, cpus in answer.moves.items():
            say(f"    leaving {pod} with {cpu_list(cpus)}")
        say(f"    {answer.reason or 'no reason given'}")
