"""Time numaledger's storage and REST reads beside its peers, and print a Markdown table."""

import gc
import tempfile
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from benchmarks.storage import crowds, reads, rest, startup, writes
from benchmarks.storage.race import OURS, race
from benchmarks.storage.setting import describe
from benchmarks.storage.work import Work

SUITES = {
    module.__name__.rpartition(".")[2]: module.contests
    for module in (writes, crowds, reads, rest, startup)
}
MEASURES = {"cpu": "CPU time", "wait": "longest wait"}
HEADER = """
Medians of {turns} turns, in µs an operation. A ratio above 1 means that numaledger is faster.

| Contest | Peer | numaledger, µs | Peer, µs | Ratio |
| --- | --- | ---: | ---: | ---: |"""


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(prog="python -m benchmarks.storage", description=__doc__)
    parser.add_argument("--dir", type=Path, default="/var/tmp", help="a folder on a real disk")
    parser.add_argument("--turns", type=int, default=15, help="after one to warm up")
    parser.add_argument("--scale", type=float, default=1, help="of the work in each turn")
    parser.add_argument("--only", choices=SUITES, nargs="+", default=SUITES)
    options = parser.parse_args(arguments)
    if options.turns < 1 or not options.scale > 0:
        parser.error("--turns and --scale must be above 0")
    if not options.dir.is_dir():
        parser.error(f"{options.dir} is not a folder")
    with tempfile.TemporaryDirectory(prefix="numaledger-", dir=options.dir) as folder:
        work = Work(Path(folder), 1 + options.turns, options.scale)
        print(*(f"- {line}" for line in describe(work)), sep="\n")
        print(HEADER.format(turns=options.turns))
        gc.freeze()  # Or whoever allocates most would pay for the collector's walks over the work.
        try:
            for suite in options.only:
                with closing(SUITES[suite](work)) as contests:
                    for contest in contests:
                        times = race(contest, work.turns)
                        rows(contest.title, {name: times[name].wall for name in times})
                        if contest.also:
                            more = {name: getattr(times[name], contest.also) for name in times}
                            more.pop("etcd put", None)  # Its server's CPU time is not counted.
                            rows(f"{contest.title}, {MEASURES[contest.also]}", more)
        finally:
            gc.unfreeze()


def rows(title: str, seconds: Mapping[str, float]) -> None:
    ours = seconds[OURS]
    for peer, theirs in seconds.items():
        if peer != OURS:
            figures = f"{ours * 1e6:,.0f} | {theirs * 1e6:,.0f} | {theirs / ours:.2f}"
            print(f"| {title} | {peer} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
