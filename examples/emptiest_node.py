"""A policy that gives each pod the emptiest NUMA node, to even out memory bandwidth and heat."""

from pathlib import Path
from tempfile import TemporaryDirectory

from numaledger import Allocate, Ledger, Pod, Refused, Request, State, Topology, pack


def place(state: State, request: Request) -> list[Allocate]:
    """Serve with `--policy examples.emptiest_node:place`. The store checks what it returns."""
    if request.numa not in ("prefer", "single") or request.cores != "pack" or request.isolated:
        raise Refused(f"{request.pod} asks for a shape that this policy lacks", "unsupported")
    if request.qos != "dedicated":
        return [Allocate(request, reason="runs on its pool")]

    # Required affinity terms, this pod's or its neighbours', keep it off these nodes.
    banned = {node for wish in state.wishes(request) if wish.required for node in wish.nodes}
    free = {n.id: state.free & n.cpus for n in state.topology.cpu_nodes if n.id not in banned}
    room = {node: len(cpus) for node, cpus in free.items()}
    most = min(max(room.values(), default=0), state.spare(arriving=request))
    if most < request.cpus:
        message = f"{request.pod} needs {request.cpus} CPUs on one node, and at most {most} fit"
        raise Refused(message, "no_room", {"free": room})

    node = max(room, key=room.__getitem__)
    cpus = pack(state.topology, free[node], int(request.cpus))
    return [Allocate(request, cpus, reason=f"node {node} was the emptiest: {room[node]} free")]


def main() -> None:
    """Try the policy on this machine's topology, in a ledger that is then thrown away."""
    topology = Topology.from_sysfs("/sys")
    with (
        TemporaryDirectory() as folder,
        Ledger.create(Path(folder, "node.db"), topology) as ledger,
    ):
        for name, cpus in {"cart": 1, "search": 2, "giant": 4096}.items():
            try:
                ledger.decide(place, Request(Pod(uid=name, namespace="shop", name=name), cpus))
                print(f"shop/{name} has CPUs {ledger.state.allocations[name].cpus}")
            except Refused as refusal:
                print(refusal)
        print("The log holds:", ", ".join(event.kind for event in ledger.events()))


if __name__ == "__main__":
    main()
