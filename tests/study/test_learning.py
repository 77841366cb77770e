"""Where a study that learns puts its runs, and the algebra that chooses them."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist, pdist
from scipy.special import ndtr, ndtri

from fewdim import Space, Study, propagate
from fewdim._design.learning.candidates import local_design, near_limits, pushed
from fewdim._design.learning.model import CubeModel
from fewdim._design.learning.selection import reducing_variance
from fewdim._design.learning.surrogate import ErrorProcess
from fewdim._design.policy import History
from fewdim._sampling.designs import filling
from fewdim._space.space import domain_of

NORMAL = Space({f"x{j}": stats.norm() for j in range(6)})
CUBE = Space({f"x{j}": (-1, 1) for j in range(6)})
DIRECTION = np.array([3.0, -2, 2, 1, -1, 1]) / np.sqrt(20)


def index(rows):
    return np.asarray(rows)[:, :6].astype(float) @ DIRECTION


def ridge(rows):
    return index(rows) + np.sin(index(rows)) / 2


def learned(space, function, budget, batch, **more):
    study = Study(space, learn="y", budget=budget, random_state=0, **more)
    for _ in range(budget // batch):
        rows = study.ask(batch)
        study.tell(rows.assign(y=function(rows)))
    return study


def draw(n, seed):
    return domain_of(NORMAL).draw(n, np.random.default_rng(seed))


@pytest.fixture(scope="module")
def fitted():
    U = draw(40, 0)
    y = ridge(ndtri(U)) + np.random.default_rng(0).normal(0, 0.05, len(U))
    return CubeModel.of(domain_of(NORMAL), U, y, len(U), np.zeros(1)), U, y


def test_its_runs_tell_more_about_the_direction_than_a_plan():
    """With noise, a direction's variance goes as the trace of the inverse of this information."""

    def variance(rows):
        X = np.asarray(rows)[:, :6].astype(float)
        slopes = 1 + np.cos(index(X)) / 2
        J = slopes[:, None] * X @ np.linalg.svd(DIRECTION[None])[2][1:].T
        return np.trace(np.linalg.inv(J.T @ J))

    chosen = learned(CUBE, ridge, 48, 16).table[16:]
    assert variance(chosen) < 0.75 * variance(CUBE.sample(32, random_state=0))  # corners: 1/3


def test_runs_gather_at_a_far_limit_and_give_its_chance():
    limit = 3.5 + np.sin(3.5) / 2
    study = learned(NORMAL, ridge, 36, 12, limits={"y": (None, limit)})
    assert np.median(abs(index(study.table[24:]) - 3.5)) < 0.3
    chance = propagate(study.model, NORMAL, random_state=0).exceedance(limit)
    assert chance.estimate == pytest.approx(ndtr(-3.5), rel=0.2)


def test_runs_gather_at_each_limit_that_matters_under_correlation():
    space = Space({f"x{j}": stats.norm() for j in range(3)}, correlation={("x0", "x1"): 0.8})
    limits = {"y": (None, 5), "z": (-2.6, None), "far": (None, 100)}
    study = Study(space, learn="y", limits=limits, random_state=0)
    rows = study.ask(20)
    study.tell(rows.assign(y=rows.x0 + rows.x1, z=rows.x2, far=rows.x0))
    rows = study.ask(20)
    at_y, at_z = abs(rows.x0 + rows.x1 - 5) < 0.6, abs(rows.x2 + 2.6) < 0.3
    assert at_y.sum() >= 4 and at_z.sum() >= 4 and (at_y | at_z).sum() >= 14


def test_it_keeps_away_from_where_runs_fail():
    study = learned(CUBE, lambda rows: np.where(rows.x0 > 0.2, np.nan, ridge(rows)), 48, 24)
    assert (study.table.run_status[24:] == "failed").mean() < 0.25  # a plan loses 40%


def test_a_mixed_space_gets_new_allowed_runs_and_its_table_is_the_whole_state():
    inputs = {"a": (0, 1), "b": (0, 1), "n": range(1, 6), "c": ["u", "v", "w"], "g": 2.0}
    space = Space(inputs, constraints=["a + b <= 1"])
    study = learned(space, lambda r: r.a - r.b + r.n / 4 + (r.c == "v") - 2, 24, 24)
    study.ask(3)
    resumed = Study(space, learn="y", budget=24, random_state=0)
    resumed.tell(study.table)
    pd.testing.assert_frame_equal(study.ask(5), resumed.ask(5))
    table = study.table
    assert len(table) == 32 and not table.duplicated(list(inputs)).any()
    assert (table.a + table.b <= 1 + 1e-9).all() and table.n.isin(range(1, 6)).all()


def test_a_constant_output_leaves_it_filling_the_space():
    X = learned(CUBE, lambda rows: 1.0, 40, 4).table.iloc[:, :6].to_numpy(float)
    assert abs(X.mean(axis=0)).max() < 0.1 and pdist(X).min() > 0.4


def test_with_no_direction_in_sight_it_looks_near_the_middle():
    study, rows = Study(CUBE, learn="y", random_state=0), CUBE.sample(16, random_state=0)
    study.tell(rows.assign(y=1.0))
    study.tell(rows.mul(0.99).assign(y=-1.0))  # twins that cancel any pattern
    assert abs(study.ask(10).to_numpy()).max() < 0.5


@pytest.mark.parametrize(
    ("link", "made", "helps", "was_needed"),
    [(np.sin, 30, True, True), (np.sin, 0, True, False), (np.square, 30, False, False)],
)
def test_a_close_look_helps_unless_the_output_shrinks_with_it(link, made, helps, was_needed):
    U = draw(70, 0)
    U[:made] = 0.5 + (U[:made] - 0.5) / 3
    runs = History(U, link(20 * index(U - 0.5))[:, None], np.zeros(70, dtype=bool))
    close = local_design(domain_of(CUBE), runs, draw(256, 1))
    assert close.made == pytest.approx(made, abs=3)
    assert (close.helps, close.was_needed) == (helps, was_needed)


def test_a_small_space_is_run_once_through():
    study = Study(Space({"m": range(4), "n": range(4)}), learn="y", budget=20, random_state=0)
    with pytest.warns(UserWarning, match="every design"):
        study.run(lambda run: run["m"] - run["n"], batch=7)
    assert len(study.table.drop_duplicates(["m", "n"])) == len(study.table) == 16


def test_filling_lowers_the_energy_distance_most_at_each_step():
    candidates, runs = draw(32, 1), draw(4, 2)

    def energy(X):
        return 2 * cdist(X, candidates).mean() - cdist(X, X).mean()

    for at in islice(filling(candidates, runs), 5):
        assert at == np.argmin([energy(np.vstack([runs, c])) for c in candidates])
        runs = np.vstack([runs, candidates[at]])


def test_each_run_of_a_batch_lowers_the_variance_most_given_those_before(fitted):
    surrogate, weights = ErrorProcess(*fitted), np.linspace(1, 3, 16)
    both = surrogate.predict(draw(48, 1))
    K, noise = surrogate.process.covariance(both, both), surrogate.noise

    def left(runs):
        cross = K[runs, 32:]
        explained = np.linalg.solve(K[np.ix_(runs, runs)] + noise * np.eye(len(runs)), cross)
        return weights @ (K.diagonal()[32:] - (cross * explained).sum(axis=0))

    candidates, targets = both.take(list(range(32))), both.take(list(range(32, 48)))
    chosen = list(
        islice(reducing_variance(surrogate, candidates, np.ones(32), targets, weights), 6)
    )
    for k, at in enumerate(chosen):
        others = set(range(32)) - set(chosen[:k])
        assert at == min(others, key=lambda c: left([*chosen[:k], c]))


def test_a_pending_run_lowers_the_variance_and_leaves_the_mean(fitted):
    fit, U, y = fitted
    far = ndtr(3 * DIRECTION[None])
    before = ErrorProcess(fit, U, y).predict(far)
    after = ErrorProcess(fit, np.vstack([far, U]), np.append(np.nan, y)).predict(far)
    assert after.variance < before.variance / 2
    assert after.mean == pytest.approx(before.mean, abs=0.02)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_outputs_unit_does_not_matter(fitted, unit):
    fit, U, y = fitted
    scaled = CubeModel.of(fit.domain, U, unit * y, len(U), np.zeros(1))
    mean = ErrorProcess(scaled, U, unit * y).predict(U).mean
    assert mean == pytest.approx((y - y.mean()) / y.std(), abs=0.2)


def test_pushed_points_keep_their_indices_and_move_out_only_if_the_model_is_good(fitted):
    fit, U = fitted[0], draw(256, 1)
    Z = fit.numeric.indices(ndtri(U))
    X = ndtri(pushed(fit, U, np.random.default_rng(0)))
    assert np.median(abs(fit.numeric.indices(X) - Z) / Z.std(axis=0)) < 0.02
    assert np.square(X).mean() > 2
    poor = replace(fit, numeric=replace(fit.numeric, loss_gain=0.5))
    assert pushed(poor, U, np.random.default_rng(0)) == pytest.approx(U, abs=1e-3)


@pytest.mark.parametrize(("limits", "above"), [([2.9], 1), ([-2.9, 2.9], 0.5), ([-2.9, 1e3], 0)])
def test_the_limits_in_reach_share_the_points(fitted, limits, above):
    U, _ = near_limits(
        ErrorProcess(*fitted), draw(256, 1), np.array(limits), np.random.default_rng(0)
    )
    y = ridge(ndtri(U))
    assert (y > 0).mean() == pytest.approx(above, abs=0.05)
    assert np.median(abs(y)) == pytest.approx(2.9, abs=0.5)
