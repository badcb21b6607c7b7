"""The benchmark of features still fits the product. Its times are never judged here."""

from contextlib import chdir

from benchmarks import features
from numaledger import Ledger


def test_every_feature_runs_by_library_and_by_rest(tmp_path):
    (node := tmp_path / "node").mkdir()
    with chdir(node):
        features.write_node(0.05)
        with Ledger.open(features.DB) as ledger:
            chosen = [*features.writes(ledger), *features.reads(ledger, arrivals=10)]
    ways = {"library": features.by_library, "rest": features.by_rest}
    untimed = [
        feature.name
        for feature in chosen
        if not [
            features.least(by, feature, node, 1)
            for way, by in ways.items()
            if getattr(feature, way)
        ]
    ]
    assert untimed == ["simulate an export"]


def test_a_row_has_a_figure_for_each_size_and_way(capsys):
    features.main(["--sizes", "0.01", "0.02", "--only", "why"])
    (row,) = capsys.readouterr().out.splitlines()[2:]
    assert [cell.count(" / ") for cell in row.split(" | ")] == [0, 1, 1, 1]
