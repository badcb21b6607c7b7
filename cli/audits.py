"""`numaledger audit`: questions about a node's log or its exports, with verdicts as exit codes."""

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from ..audit import separation as separations
from ..audit import usage as usages
from ..audit.sharing import Level
from ..store.errors import LedgerError
from ..store.times import parse_time
from .exports import evidence_of, on_exports, plain, tell_of_signer
from .history import TIME, print_events
from .options import Command, on_node
from .output import name_of, print_json, print_table, say, warn, when

if TYPE_CHECKING:
    from ..api.client import Client

FAILED = 4
VERDICTS = {"held": (0, "green"), "violated": (1, "red"), "unknown": (3, "yellow")}
LEVELS = {"cpu": "a CPU", "core": "a core", "l3": "an L3 cache", "numa": "a NUMA node"}
CAUSES = {
    "unwatched": "no agent watched the node",
    "downtime": "the agent was down",
    "silent": "the agent has given no sign of life since",
    "later": "an observation after the export's end casts doubt on this; export up to now",
    "lost": "the log was restored or salvaged, and what happened meanwhile is not in it",
    "unrecorded": "the period reaches outside the record; narrow it with --since and --until",
    "pruned": "events were pruned before they were collected; audit the node's archive",
    "uncollected": "nothing later has been collected",
    "applied": "a change was under way, and the old CPUs met the new ones",
    "drift": "was found on other CPUs",
    "unpinned": "started unpinned",
    "pending": "waited for a change",
    "failed": "could not be changed",
}


class Audits(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Python and click exit with 1 on most failures, and here that is a verdict."""
        try:
            return super().invoke(ctx)
        except (click.UsageError, click.exceptions.Exit):
            raise
        except (LedgerError, OSError) as error:
            warn(error, "error")
        except (Exception, KeyboardInterrupt):
            traceback.print_exc()
        raise SystemExit(FAILED)


@click.group(cls=Audits)
def audit() -> None:
    """Ask about a period, of a node or of exports. Exits 4 if there is no answer."""


def period_options(command: Command) -> Command:
    for name in ("--until", "--since"):
        command = click.option(name, metavar="TIME", help=TIME)(command)
    return command


def on_record(command: Command) -> Command:
    return period_options(on_exports(on_node(required=False)(command)))


def separation_options(command: Command) -> Command:
    levels = click.Choice(get_args(Level))
    for add in (
        click.option(
            "--decisions-only", is_flag=True, help="Do not ask whether the kernel obeyed."
        ),
        click.option("--level", type=levels, default="core", show_default=True),
        click.argument("b"),
        click.argument("a"),
    ):
        command = add(command)
    return command


def parse_period(options: dict[str, Any]) -> None:
    for name in options.keys() & {"since", "until"}:
        if options[name] is not None:
            options[name] = parse_time(options[name], end=name == "until")


@audit.command()
@separation_options
@on_record
def separation(as_json: bool, **question: Any) -> None:
    """Did tenants A and B ever share? Each is a namespace, or a selector such as team=pay.

    Exits 0 if their separation held, 1 if it was violated, and 3 if that is unknown, as it is
    when either had no pod.
    """
    found = _ask("separation", separations.separation, **question)
    end_with_verdict(found, as_json, show_separation)


def end_with_verdict(found: Any, as_json: bool, show: Callable[[Any], None]) -> None:
    (print_json if as_json else show)(found)
    for tenant in () if as_json else found["absent"]:
        say(f"No pod of {tenant} is on record in this period; check spelling and gaps.", bold=True)
    raise SystemExit(VERDICTS[found["verdict"]][0])


@audit.command()
@click.option("--label", metavar="KEY", help="Add up by this label, not by namespace.")
@on_record
def usage(as_json: bool, **question: Any) -> None:
    """Dedicated CPU-hours."""
    found = _ask("usage", usages.usage, **question)
    if as_json:
        print_json(found)
        return
    say(f"From {when(found['since'])} to {when(found['until'])}", bold=True)
    print_table(
        [(found["label"] or "namespace").upper(), "CPU-HOURS"],
        ([name or "(none)", f"{hours:.2f}"] for name, hours in found["cpu_hours"].items()),
    )
    for gap in found["gaps"]:
        say(f"Not counted, {_interval(gap)}: {CAUSES[gap['cause']]}")


def _ask(
    call: str,
    answer: Callable[..., object],
    client: "Client | None",
    export: Sequence[str],
    key: Sequence[str],
    kept: Path | None,
    **question: Any,
) -> Any:
    if client and not (key or kept):
        return client.get(f"/v1/audit/{call}", **question)
    if not client and not export:
        raise click.UsageError("give an export, --db FILE or --server URL")
    parse_period(question)
    evidence = evidence_of([client.lines("/v1/export")] if client else export, key, kept)
    found = answer(evidence.stretch(), **question)
    tell_of_signer(evidence.verified())
    return plain(found)


def show_separation(found: Any, reach: str = "") -> None:
    verdict, level = found["verdict"], LEVELS[found["level"]]
    did = {"held": "never shared", "violated": "shared", "unknown": "may have shared"}[verdict]
    going_by = ", going by the decisions alone" if found["decisions_only"] else ""
    say(
        f"{verdict.capitalize()}{reach}: {' and '.join(found['tenants'])} {did} {level} "
        f"between {when(found['since'])} and {when(found['until'])}{going_by}",
        fg=VERDICTS[verdict][1],
        bold=True,
    )
    for violation in found["violations"]:
        lent = f", with {violation['lent']} on loan" if violation["lent"] else ""
        say()
        say(f"{_interval(violation)}: CPUs {violation['cpus']}{lent}", bold=True)
        for one in violation["pods"]:
            say(f"  {name_of(one['pod'])} ({one['qos']}) on {one['cpus']}")
        print_events(violation["events"])
    if found["gaps"]:
        say()
        say("The log cannot vouch for these times:", bold=True)
    for gap in found["gaps"]:
        who = f"{name_of(gap['pod'])} " if gap["pod"] else ""
        say(f"  {_interval(gap)}: {who}{CAUSES.get(gap['cause'], gap['cause'])}")
    if not found["complete"]:
        say("There is more than is listed here; ask about a shorter period.")
    if verdict == "unknown" and found["gaps"] and not found["decisions_only"]:
        say("No decision put them together. --decisions-only asks just that.")


def _interval(one: Any) -> str:
    if one.get("cause") in ("unrecorded", "pruned") and one["since"] == one["until"]:
        return f"before {when(one['until'])}"
    return f"{when(one['since'])} {'to ' + when(one['until']) if one['until'] else 'onwards'}"
