"""`numaledger status`: the machine as a map, with who has each CPU."""

import shutil
from collections.abc import Iterator
from itertools import cycle
from string import ascii_lowercase, ascii_uppercase
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ..store.cpuset import CpuSet, union
from ..store.records import conform
from ..store.topology import NumaNode, Topology
from ..store.words import in_bytes
from .options import at_option, on_node
from .output import name_of, print_json, print_table, say, warn, when

if TYPE_CHECKING:
    from ..api.client import Client


class Mark(NamedTuple):
    """A sign as well as a colour, so that the map reads in a pipe and without colour vision."""

    sign: str
    colour: str | int | None


POD_COLOURS = (39, 208, 41, 170, 178, 44, 203, 105, 106, 211)
MARKS = {
    "shared": Mark(".", None),
    "isolated": Mark("!", "cyan"),
    "cordoned": Mark("/", "red"),
    "reserved": Mark("#", "bright_black"),
    "reclaim": Mark("~", "green"),
    "withheld": Mark("-", "yellow"),
}


@click.command()
@at_option
@on_node()
def status(client: "Client", at: str | None, as_json: bool) -> None:
    """Show who has each CPU, by NUMA node and core."""
    assignment = client.get("/v1/assignment", at=at)
    if as_json:
        print_json(assignment)
        return
    machine = conform(client.get("/v1/topology", at=assignment["seq"]), Topology)
    pods = sorted(assignment["allocations"], key=lambda pod: (pod["qos"], name_of(pod["pod"])))
    letters = map(Mark, cycle(ascii_uppercase + ascii_lowercase), cycle(POD_COLOURS))
    owners = {pod["pod"]["uid"]: next(letters) for pod in pods if pod["qos"] == "dedicated"}
    marks = _marks(machine, assignment, owners)
    say(f"{assignment['node']} at seq {assignment['seq']}, {when(assignment['time'])}", bold=True)
    _print_enforcement(assignment["enforcement"])
    for node, held in zip(machine.numa_nodes, assignment["numa_nodes"], strict=True):
        if node.cpus:
            say()
            say(_heading(node, held), bold=True)
            click.echo("\n".join(_rows(machine, node, marks)))
    used = set(marks.values())
    say()
    click.echo("  ".join(f"{_paint(m.sign, m)} {name}" for name, m in MARKS.items() if m in used))
    if pods:
        say()
        _print_pods(pods, owners)


def _print_enforcement(agent: Any) -> None:
    if not agent["mode"]:
        return
    doing = "Enforced" if agent["mode"] == "enforce" else "Recorded, not enforced"
    if not (agent["watched"] if agent["alive"] is None else agent["alive"]):
        say(f"NOT WATCHED: the agent that should {agent['mode']} is not running", fg="red")
    elif (age := agent["api_contact_age_seconds"]) is None:
        say(doing)
    else:
        say(f"{doing}; the API server answered {age:.0f} s ago")
    for problem in agent["problems"] if agent["alive"] else ():
        warn(problem)


def _marks(machine: Topology, assignment: Any, owners: dict[str, Mark]) -> dict[int, Mark]:
    marks: dict[int, Mark] = {}
    for name, mark in MARKS.items():
        cpus = machine.isolated if name == "isolated" else CpuSet(assignment.get(name, ""))
        marks |= dict.fromkeys(cpus, mark)
    for pod in assignment["allocations"]:
        if owner := owners.get(pod["pod"]["uid"]):
            marks |= dict.fromkeys(CpuSet(pod["cpus"]), owner)
            marks |= dict.fromkeys(CpuSet(pod["lent"]), owner._replace(sign="~"))
            marks |= dict.fromkeys(CpuSet(pod["withheld"]), MARKS["withheld"])
    return marks


def _heading(node: NumaNode, held: dict[str, Any]) -> str:
    parts = [f"{len(CpuSet(held['free']))} of {len(node.cpus)} CPUs free"]
    if held["headroom"]:
        parts.append(f"{held['headroom']} for reclaimed pods")
    if node.memory:
        parts.append(f"{in_bytes(max(0, held['memory_free']))} to bind")
    return f"NUMA node {node.id}: {', '.join(parts)}"


def _rows(machine: Topology, node: NumaNode, marks: dict[int, Mark]) -> Iterator[str]:
    """A column for each core with its threads one above another, and a bar between L3 groups."""
    digits = len(str(max(machine.online)))
    groups = [group & node.cpus for group in (*machine.l3, node.cpus - union(machine.l3))]
    columns = [
        (not index, list(core & group))
        for group in groups
        for index, core in enumerate(machine.cores_of(group))
    ]
    # Rows break between L3 groups where they can, leaving room for the bars.
    fitting = max(1, (shutil.get_terminal_size().columns - 2) // (digits + 3))
    while columns:
        breaks = [n for n, (starts, _) in enumerate([*columns, (True, [])]) if starts]
        width = max((n for n in breaks if 0 < n <= fitting), default=fitting)
        row, columns = columns[:width], columns[width:]
        for thread in range(max(len(threads) for _, threads in row)):
            line = ""
            for starts, threads in row:
                line += " |" if starts else ""
                if thread < len(threads):
                    mark = marks.get(threads[thread], MARKS["shared"])
                    line += " " + _paint(f"{threads[thread]:>{digits}}{mark.sign}", mark)
                else:
                    line += " " * (digits + 2)
            yield line.rstrip()


def _paint(text: str, mark: Mark) -> str:
    return click.style(text, fg=mark.colour, reverse=isinstance(mark.colour, int))


def _print_pods(pods: list[Any], owners: dict[str, Mark]) -> None:
    def notes(pod: Any) -> str:
        sets = {"lends": "lent", "withholds": "withheld", "holds for init": "held_for_init"}
        said = [f"{verb} {pod[key]}" for verb, key in sets.items() if pod[key]]
        if pod["memory"]:
            said.append(f"binds {in_bytes(sum(pod['memory'].values()))}")
        if (actual := pod["actual"]) and actual["status"] in ("pending", "drifted"):
            found = union(CpuSet.parse(cpus or "") for cpus in actual["containers"].values())
            said.insert(0, actual["status"].upper() + (f" on {found}" if found else ""))
        return ", ".join(["DEGRADED", *said] if pod["degraded"] else said)

    print_table(
        ["", "POD", "CLASS", "ASKED", "CPUS", "NUMA", "NOTES"],
        (
            [
                owners.get(pod["pod"]["uid"], ""),
                name_of(pod["pod"]),
                pod["qos"],
                f"{pod['request']['cpus']:g}",
                pod["cpus"],
                CpuSet(pod["numa_nodes"]),
                (notes(pod), "red" if pod["degraded"] else None),
            ]
            for pod in pods
        ),
    )
    for pod in pods:
        for cause in pod["degraded"]:
            warn(cause, "degraded")
        if (actual := pod["actual"]) and actual["error"]:
            warn(f"{name_of(pod['pod'])}: {actual['error']}", actual["status"])
