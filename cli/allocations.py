"""`numaledger allocate`, `resize`, `release` and `reclaim`."""

from typing import TYPE_CHECKING, Any, BinaryIO

import click

from ..pods import parse_quantity
from ..store.errors import Invalid, LedgerError
from ..store.words import count, node_list
from .history import print_events
from .loading import read_requests
from .options import dry_run_option, on_node, reason_option, segment
from .output import finish, name_of, say, warn

if TYPE_CHECKING:
    from ..api.client import Client

# After one of these, the next pod would fare no better.
FATAL = {"unreachable", "unauthorized", "forbidden", "busy", "damaged", "storage_failed"}


@click.command()
@click.option(
    "-f",
    "--file",
    "files",
    type=click.File("rb"),
    multiple=True,
    required=True,
    help="Pods or requests, in YAML or JSON; - for standard input.",
)
@dry_run_option
@on_node()
def allocate(client: "Client", files: list[BinaryIO], dry_run: bool, as_json: bool) -> None:
    """Give pods their CPUs. Exits 1 if any is refused, after trying them all."""
    # All is read before any pod is placed, so a bad file writes nothing.
    requests = [request for file in files for request in read_requests(file)]
    by_uid = {request.pod.uid: request for request in requests}
    for request in requests:
        if request != by_uid[request.pod.uid]:
            raise Invalid(f"{request.pod} is given twice, asking for different things")
    if dry_run and len(requests) > 1:
        warn("a dry run tries each pod alone, so two may show the same CPUs")
    results = []
    for request in requests:
        try:
            results.append(client.call("POST", "/v1/allocations", request, dry_run=dry_run))
        except LedgerError as error:
            warn(error, "error" if error.code in FATAL else "refused")
            pod = {key: getattr(request.pod, key) for key in ("uid", "namespace", "name")}
            results.append({"pod": pod, "code": error.code, "detail": str(error), **error.numbers})
            if error.code in FATAL:
                break
        else:
            if not as_json:
                _print_allocation(results[-1])
    finish(results, dry_run, as_json)
    if any("code" in result for result in results):
        raise SystemExit(1)


@click.command()
@click.argument("pod")
@click.argument("cpus")
@dry_run_option
@on_node()
def resize(client: "Client", pod: str, cpus: str, dry_run: bool, as_json: bool) -> None:
    """Change how many CPUs a running POD has. POD is namespace/name, or a UID."""
    size = {"cpus": float(parse_quantity(cpus, place="CPUS"))}
    allocation = client.call("PATCH", _path(pod), size, dry_run=dry_run)
    if not as_json:
        _print_allocation(allocation)
    finish(allocation, dry_run, as_json)


@click.command()
@click.argument("pod")
@reason_option
@dry_run_option
@on_node()
def release(client: "Client", pod: str, reason: str | None, dry_run: bool, as_json: bool) -> None:
    """Give back a POD's CPUs. POD is namespace/name, or a UID."""
    written = client.call("DELETE", _path(pod), reason=reason, dry_run=dry_run)
    if not as_json:
        print_events(written["events"])
    finish(written, dry_run, as_json)


@click.command()
@click.option("--usage", multiple=True, metavar="POD=CPUS", help="What a pod is using now.")
@dry_run_option
@on_node()
def reclaim(client: "Client", usage: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Size the pools of idle CPUs that reclaimed pods run on."""
    figures = {}
    for pod, _, cpus in (pair.rpartition("=") for pair in usage):
        if not pod:
            raise click.UsageError("write --usage as POD=CPUS, such as shop/db=1.5")
        uid = client.get(_path(pod))["pod"]["uid"]
        figures[uid] = float(parse_quantity(cpus, place=f"the usage of {pod}"))
    pools = client.call("POST", "/v1/reclaim", {"usage": figures}, dry_run=dry_run)
    if not as_json:
        print_events(pools["events"])
        say(f"Headroom: {count(pools['headroom'], 'CPU')} ({pools['reclaim'] or 'none'})")
    finish(pools, dry_run, as_json)


def _path(pod: str) -> str:
    return f"/v1/allocations/{segment(pod)}"


def _print_allocation(allocation: Any) -> None:
    name, nodes = name_of(allocation["pod"]), node_list(allocation["numa_nodes"])
    say(f"{name}: {allocation['qos']}, CPUs {allocation['cpus']} on {nodes}")
    for container, cpus in allocation["containers"].items():
        if cpus != allocation["cpus"]:
            say(f"  {container}: {cpus}")
    for warning in allocation["warnings"]:
        warn(f"{name}: {warning}")
