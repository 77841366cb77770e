"""The poster's table: its published values, our scores of a network, and the two side by side."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fewdim._math.network import Network
from fewdim._math.subspace import ROUND_OFF, ActiveSubspace, subspace_distance
from fewdim._poster.samples import TeacherSample


class Scores(NamedTuple):
    """Three mean squared errors, and the operator distance from the teacher's subspace."""

    train_mse: float
    test_mse: float
    ood_mse: float
    distance: float


# Table 1 of the poster, by (r, n, L).
PUBLISHED = {
    (1, 64, 2): Scores(3.38e-06, 1.24e-01, 1.09e00, 3.95e-02),
    (1, 64, 4): Scores(8.19e-05, 8.86e-04, 5.39e-03, 2.48e-03),
    (2, 64, 2): Scores(2.69e-07, 1.04e01, 4.23e01, 7.59e-01),
    (2, 64, 4): Scores(4.95e-07, 1.25e01, 5.02e01, 9.57e-01),
    (2, 128, 2): Scores(7.78e-05, 5.97e00, 2.68e01, 4.97e-01),
    (2, 128, 4): Scores(1.74e-05, 8.04e00, 3.92e01, 5.88e-01),
    (2, 256, 2): Scores(4.36e-04, 4.05e00, 1.87e01, 2.73e-01),
    (2, 256, 4): Scores(9.97e-04, 2.35e-02, 2.39e-01, 1.10e-02),
}


@dataclass(frozen=True, eq=False)
class Trained:
    """One trained network's results. `depth` is None for fewdim's defaults."""

    rank: int
    n_rows: int
    depth: int | None
    scores: Scores
    subspace: ActiveSubspace

    @property
    def published(self) -> Scores | None:
        return None if self.depth is None else PUBLISHED[self.rank, self.n_rows, self.depth]


def model_name(depth: int | None) -> str:
    return "defaults" if depth is None else f"L={depth}"


def measure(network: Network, sample: TeacherSample, depth: int | None) -> Trained:
    """Score a network as the poster does, with its gradients taken at the test points.

    The estimated subspace is the top r directions. A network with fewer is at distance 1.
    """
    pairs = (
        (sample.X_train, sample.y_train),
        (sample.X_test, sample.y_test),
        (sample.X_ood, sample.y_ood),
    )
    train, test, ood = (float(((network.predict(X) - y) ** 2).mean()) for X, y in pairs)
    subspace, r = ActiveSubspace.from_network(network, sample.X_test), sample.basis.shape[1]
    distance = subspace_distance(
        subspace.basis[:, : min(r, subspace.rank(ROUND_OFF))], sample.basis
    )
    return Trained(r, len(sample.X_train), depth, Scores(train, test, ood, distance), subspace)


def write_csv(rows: Iterable[Trained], path: Path) -> None:
    """Every digit of our scores, then the published ones where there are any."""
    names = ["r", "n", "model", *Scores._fields, *(f"published_{name}" for name in Scores._fields)]
    blank = [None] * len(Scores._fields)
    cells = [
        [r.rank, r.n_rows, model_name(r.depth), *r.scores, *(r.published or blank)] for r in rows
    ]
    pd.DataFrame(cells, columns=names).to_csv(path, index=False, lineterminator="\n")


def as_text(rows: Iterable[Trained]) -> str:
    """An aligned Markdown table, each published value in brackets after ours."""
    measures = ("train MSE", "test MSE", "OOD MSE", "distance")
    lines = [["r", "n", "model", *(f"{name} (poster)" for name in measures)]]
    for row in rows:
        cells = [f"{value:.2e}" for value in row.scores]
        if row.published:
            cells = [f"{a} ({b:.2e})" for a, b in zip(cells, row.published, strict=True)]
        lines.append([str(row.rank), str(row.n_rows), model_name(row.depth), *cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
