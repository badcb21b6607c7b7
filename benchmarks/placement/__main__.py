"""The built-in placement against the kubelet's rule: splits, refusals, plans and their times."""

from argparse import ArgumentParser
from collections.abc import Sequence

from benchmarks import kubelet
from benchmarks.placement import plans, quality, speed
from numaledger import LedgerError, Topology
from numaledger.store.shapes import SHAPES
from tests.machines import REAL_MACHINES, SHARED_DATA, real_machine

FEWEST_CPUS = 8


def machines(folders: Sequence[str]) -> dict[str, Topology]:
    if folders:
        return {folder: Topology.from_sysfs(folder) for folder in folders}
    if (SHARED_DATA / "machines").is_dir():
        return {name: real_machine(name) for name in REAL_MACHINES}
    return {name: shape() for name, shape in SHAPES.items()}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(prog="python -m benchmarks.placement", description=__doc__)
    parser.add_argument("sysfs", nargs="*", help="folders that stand for a machine's /sys")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--arrivals", type=int, default=1000, help="for each seed")
    options = parser.parse_args(arguments)
    if min(options.seeds, options.arrivals) < 1:
        parser.error("--seeds and --arrivals start at 1")
    try:
        topologies = machines(options.sysfs)
    except LedgerError as error:
        parser.error(str(error))
    for name, topology in [*topologies.items()]:
        if not kubelet.is_even(topology):
            why = "its cores or sockets differ in size, so the kubelet's rule can give busy CPUs"
        elif len(topology.online) < FEWEST_CPUS:
            why = f"it has fewer than {FEWEST_CPUS} CPUs"
        else:
            continue
        print(f"Left out {name}: {why}.")
        del topologies[name]
    targets = quality.without_plans(topologies, options.seeds, options.arrivals)
    targets |= quality.with_plans(topologies, options.seeds, options.arrivals)
    targets |= plans.times()
    # The largest machine takes several hundred arrivals to fill.
    targets |= speed.when_crowded(2 * options.arrivals)
    targets |= speed.by_machine_size(2 * options.arrivals)
    print()
    for target, met in targets.items():
        print(f"- {'Met' if met else 'MISSED'}: {target}")


if __name__ == "__main__":
    main()
