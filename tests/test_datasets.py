import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fewdim import ActiveSubspace, subspace_distance
from fewdim.datasets import borehole, piston, planted, wing_weight

PROBLEMS = [wing_weight(), borehole(), piston(), planted(random_state=0)]


@pytest.mark.parametrize(
    ("problem", "value"),
    [(wing_weight(), 267.6247), (borehole(), 70.87291), (piston(), 0.4643970)],
)
def test_simulator_has_its_known_value_at_the_centre(problem, value):
    assert problem([problem.bounds.mean(axis=1)])[0] == pytest.approx(value, rel=1e-6)


def test_sweep_is_in_degrees_and_costs_weight_either_way():
    problem = wing_weight()
    X = np.tile(problem.bounds.mean(axis=1), (3, 1))
    X[:, problem.input_names.index("sweep")] = [0, -10, 10]
    X[:, problem.input_names.index("paint_weight")] = 0
    y = problem(X)
    assert_allclose(y[1:] / y[0], np.cos(np.pi / 18) ** -0.9)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_sample_fills_the_bounds_and_repeats_with_its_seed(problem):
    X, y = problem.sample(2000, random_state=1)
    shares = (X - problem.bounds[:, 0]) / np.ptp(problem.bounds, axis=1)
    assert shares.min() >= 0 and shares.max() <= 1
    assert (np.ptp(shares, axis=0) > 0.98).all()
    np.testing.assert_allclose(y, pickle.loads(pickle.dumps(problem))(X), rtol=1e-13)
    assert_array_equal(X, problem.sample(2000, random_state=1)[0])
    assert not np.array_equal(X, problem.sample(2000, random_state=2)[0])


def test_noise_is_a_share_of_the_spread():
    problem = borehole()
    X, y = problem.sample(5000, noise=0.05, random_state=0)
    assert np.std(y - problem(X)) / np.std(problem(X)) == pytest.approx(0.05, rel=0.05)


@pytest.mark.parametrize("rank", [1, 2, 5])
def test_planted_teacher_varies_along_its_whole_basis_and_nowhere_else(rank):
    problem = planted(8, rank, random_state=rank)
    X, y = problem.sample(300, random_state=rank)
    G = np.column_stack([problem(X + step) - y for step in 1e-7 * np.eye(8)]) / 1e-7
    subspace = ActiveSubspace.from_gradients(G)
    assert_allclose(problem.basis.T @ problem.basis, np.eye(rank), atol=1e-14)
    assert subspace.rank(1e-2) == rank
    assert subspace_distance(subspace.basis[:, :rank], problem.basis) < 1e-3


def test_planted_teacher_takes_a_link_with_several_outputs(tmp_path):
    problem = planted(3, 2, link=np.square, random_state=0)
    problem.write_csv(tmp_path / "table.csv", 5, random_state=0)
    table = pd.read_csv(tmp_path / "table.csv")
    assert list(table) == ["x1", "x2", "x3", "y1", "y2"]
    assert_allclose(table.iloc[:, 3:], (table.iloc[:, :3] @ problem.basis) ** 2)


def test_table_holds_the_sample_to_the_last_digit(tmp_path):
    problem = piston()
    problem.write_csv(tmp_path / "table.csv", 20, noise=0.1, random_state=3)
    table = np.genfromtxt(tmp_path / "table.csv", delimiter=",", names=True)
    assert table.dtype.names == (*problem.input_names, "cycle_time")
    assert_array_equal(
        table.tolist(), np.column_stack(problem.sample(20, noise=0.1, random_state=3))
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: planted(3, 4), "at most n_features"),
        (lambda: planted(3, 0), "rank must be an integer from 1"),
        (lambda: planted(link="bowl"), "link must be a function"),
        (lambda: planted(link=np.sum).sample(5), "must give 5 values"),
        (lambda: piston().sample(0), "n_samples"),
        (lambda: piston().sample(5, noise=-1), "noise"),
        (lambda: piston()(np.ones((2, 3))), r"shape \(n, 7\)"),
        (lambda: wing_weight()(-np.ones((2, 10))), "undefined at row 0"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
