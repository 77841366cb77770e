"""Training by sums over blocks, judged by the same rows in memory."""

from dataclasses import replace

import numpy as np
import pytest

from fewdim._solvers.backprop import objective_and_gradient
from fewdim._solvers.config import SolverConfig
from fewdim._solvers.losses import Squared
from fewdim._solvers.passes import fit_line_on_full_table, train_on_full_table
from fewdim._solvers.problem import Dataset, FullTable, Hyperparameters, Sample
from fewdim._solvers.ridge import fit_ridge
from fewdim._solvers.train import Job, Stage, train

random = np.random.default_rng(0)
X, WEIGHTS = random.normal(3, 2, (4000, 5)), random.uniform(0.5, 2, 4000)
Y = np.abs(X[:, :1] - X[:, 1:2]) / 2 + X[:, 2:3] / 2 + random.normal(0, 0.2, (4000, 1))
DATASET = Dataset(X, np.full(5, 3.0), np.full(5, 0.5), Y, Squared())
FEW, ALL = (Sample(DATASET, np.arange(n), WEIGHTS[:n]) for n in (300, 4000))
BLOCKS = [(X[rows], Y[rows], WEIGHTS[rows]) for rows in np.split(np.arange(4000), [7, 2500])]
WHOLE = FullTable(4000, lambda term: sum(map(term, BLOCKS)))


@pytest.mark.parametrize("entries", [10**6, 0], ids=["Gauss-Newton", "L-BFGS"])
@pytest.mark.parametrize(("depth", "gates"), [(2, 2), (4, 0)])
def test_passes_gain_most_of_what_the_further_rows_offer(entries, depth, gates):
    config = replace(SolverConfig(), full_table_curvature_entries=entries)
    stage = Stage(Hyperparameters(depth, 1e-3, 0.3, gates), 6, 30, add_units=False)
    start = train(Job(stage, None, FEW, (0,), config)).layers
    best = train(Job(replace(stage, steps=10), start, ALL, (0,), config))
    result = train_on_full_table(start, FEW, WHOLE, config)
    before, after = (objective_and_gradient(layers, ALL)[0] for layers in (start, result.layers))
    assert after == pytest.approx(result.objective, rel=1e-2 if not entries else 1e-9)
    assert before - after > 0.6 * (before - best.objective) > 0


def test_a_linear_fit_becomes_that_of_all_the_rows():
    line = fit_line_on_full_table(fit_ridge(FEW), FEW, WHOLE).layers
    design, root = np.c_[X, np.ones(len(X))], np.sqrt(WEIGHTS)[:, None]
    exact = design @ np.linalg.lstsq(root * design, root * Y)[0]
    np.testing.assert_allclose(line.outputs(ALL.X), exact, atol=5e-3)
