"""`numaledger story`, `neighbours`, `holders`, `diff` and `why`: what happened."""

from typing import TYPE_CHECKING, Any

import click

from .history import TIME, print_events
from .options import at_option, on_node
from .output import name_of, print_json, print_table, say, warn, when

if TYPE_CHECKING:
    from ..api.client import Client

LEVELS = {"cpu": "CPU", "core": "core", "l3": "L3 group", "numa": "NUMA node"}


@click.command()
@click.argument("pod")
@on_node()
def story(client: "Client", pod: str, as_json: bool) -> None:
    """Tell all that happened to a POD, after it is gone too."""
    told = client.get("/v1/story", pod=pod)
    if as_json:
        print_json(told)
        return
    for life in told["lives"]:
        say(f"{name_of(life['pod'])} ({life['pod']['uid']}): {life['status']}", bold=True)
        print_events(life["events"])
        if not life["events"]:
            say("Its events were pruned, and are in the archives.", dim=True)
        elif life["events"][0].get("request", {}).get("qos", "dedicated") != "dedicated":
            say("Its CPUs are a pool's, whose changes `numaledger diff` shows.", dim=True)
    if not told["complete"]:
        warn("these are the latest events; `numaledger history --pod` has them all")


@click.command()
@click.argument("pod")
@at_option
@on_node()
def neighbours(client: "Client", pod: str, at: str | None, as_json: bool) -> None:
    """Show who ran beside a POD: the nearest first, and at each level the newest first."""
    found = client.get("/v1/neighbours", pod=pod, at=at)
    if as_json:
        print_json(found)
        return
    say(f"{name_of(found['pod'])} on CPUs {found['cpus']}, at seq {found['seq']}", bold=True)
    rows = [
        [shares, name_of(one["pod"]), one["qos"], one["cpus"], when(one["since"])]
        for level, shares in LEVELS.items()
        for one in found[level]
    ]
    if rows:
        print_table(["SHARES", "POD", "CLASS", "CPUS", "ARRIVED"], rows)
    else:
        say("No other pod was on its NUMA nodes.")
    if found["on_the_pool"]:
        containers = ", ".join(found["on_the_pool"])
        say(f"Its containers on the shared pool, beside every shared pod: {containers}")


@click.command()
@click.argument("cpu", type=int)
@click.option("--since", metavar="TIME", help=f"{TIME} A day before the end, unless told.")
@click.option("--until", metavar="TIME", help=TIME)
@on_node()
def holders(client: "Client", as_json: bool, **query: Any) -> None:
    """Show who held a CPU over a period."""
    found = client.get("/v1/holders", **query)
    if as_json:
        print_json(found)
        return
    print_table(
        ["FROM", "UNTIL", "SEQ", "USE", "POD"],
        (
            [
                when(spell["since"]),
                when(spell["until"]) if spell["until"] else "-",
                spell["seq"],
                spell["use"],
                ", ".join(map(name_of, spell["pods"])),
            ]
            for spell in found["spells"]
        ),
    )
    if not found["complete"]:
        warn("there are more; ask again, from where these end")


@click.command()
@click.argument("since")
@click.argument("until", required=False)
@on_node()
def diff(client: "Client", as_json: bool, **moments: Any) -> None:
    """Show what changed between two seqs or times, or from one until now."""
    found = client.get("/v1/diff", **moments)
    if as_json:
        print_json(found)
        return
    say(f"From seq {found['since']['seq']} to seq {found['until']['seq']}", bold=True)
    rows = [[_change(one), name_of(one["pod"]), *_sides(one)] for one in found["pods"]]
    rows += [
        [("came and went", "yellow"), name_of(visit["request"]["pod"]), "-", visit.get("cpus", "-")]
        for visit in found["visitors"]
    ]
    rows += [["changed", f"({name})", *_sides(change)] for name, change in found["sets"].items()]
    if rows:
        print_table(["", "POD OR SET", "BEFORE", "AFTER"], rows)
    else:
        say("Nothing changed.")
    if not found["complete"]:
        warn("more pods came and went; ask about a shorter period")


def _change(pod: Any) -> tuple[str, str]:
    if pod["before"] is None:
        return "arrived", "green"
    return ("left", "red") if pod["after"] is None else ("changed", "magenta")


def _sides(change: Any) -> list[str]:
    return [change["before"] or "-", change["after"] or "-"]


@click.command()
@click.argument("subject", metavar="SEQ|POD")
@at_option
@on_node()
def why(client: "Client", subject: str, at: str | None, as_json: bool) -> None:
    """Explain an event, or how a pod got or was refused its CPUs."""
    found = client.get("/v1/why", at=at, **{"seq" if subject.isdecimal() else "pod": subject})
    if as_json:
        print_json(found)
        return
    print_events([found["event"]])
    say()
    for sentence in found["explanation"]:
        say(sentence)
    if found["with_it"]:
        say()
        say("In the same commit:", bold=True)
        print_events(found["with_it"])
