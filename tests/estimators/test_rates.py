"""What holds for most fits, though not for every one.

The search amplifies rounding, so another BLAS changes a fit as another seed would. A claim that one
fit can miss by chance is therefore made of a rate or a median, with room to spare.
"""

import numpy as np
import pytest

from fewdim import MultiIndexRegressor, datasets

TEACHER = datasets.planted(8, 2, link=lambda z: np.sin(2 * z[:, 0]) + z[:, 1] ** 2, random_state=0)


def quick(seed, **arguments):
    return MultiIndexRegressor(effort="quick", random_state=seed, **arguments)


@pytest.fixture(scope="module")
def fits_and_new_rows():
    tables = [TEACHER.sample(1120, noise=0.1, random_state=seed) for seed in range(16)]
    return [(quick(k).fit(X[:120], y[:120]), X[120:], y[120:]) for k, (X, y) in enumerate(tables)]


# Each tolerance is about four standard errors of the mean over the tables.
@pytest.mark.parametrize(("coverage", "tolerance"), [(0.5, 0.06), (0.7, 0.06), (0.9, 0.035)])
def test_intervals_cover_their_share_of_new_rows(fits_and_new_rows, coverage, tolerance):
    covered = []
    for model, X, y in fits_and_new_rows:
        lower, upper = model.predict_interval(X, coverage)
        covered.append((lower <= y) & (y <= upper))
    assert abs(np.mean(covered) - coverage) < tolerance


def test_units_matter_no_more_than_the_seed():
    def changed(inputs):
        return inputs * np.r_[1e6, np.ones(7)] + np.r_[0, 1e6, np.zeros(6)]

    X, y = TEACHER.sample(120, noise=0.05, random_state=0)
    X_new = TEACHER.sample(1000, random_state=1)[0]
    plain = [quick(seed).fit(X, y) for seed in range(5)]
    others = [quick(seed).fit(changed(X), 1e12 * y) for seed in range(5)]
    assert np.median([m.rank_ for m in others]) == np.median([m.rank_ for m in plain]) == 2

    expected = np.array([model.predict(X_new) for model in plain])
    found = np.array([model.predict(changed(X_new)) / 1e12 for model in others])
    between_units = np.linalg.norm(found - expected, axis=1)
    between_seeds = np.linalg.norm(np.roll(expected, 1, axis=0) - expected, axis=1)
    assert np.median(between_units) < 2 * np.median(between_seeds)


def test_a_small_noisy_table_seldom_gets_a_spurious_direction():
    """On these tables, most searches find a second direction that lowers the held-out error."""
    ranks = []
    for table in (1, 4, 11, 13):
        problem = datasets.planted(6, 1, link=lambda z: np.abs(z[:, 0] - 0.3), random_state=table)
        X, y = problem.sample(70, noise=0.15, random_state=table)
        ranks += [MultiIndexRegressor(random_state=seed).fit(X, y).rank_ for seed in range(2)]
    assert ranks.count(1) >= 6


@pytest.mark.filterwarnings("ignore:No direction")
def test_pure_noise_gives_rank_0():
    models = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, noise = rng.normal(size=(80, 8)), rng.normal(size=80)
        models.append(MultiIndexRegressor(random_state=seed).fit(X, noise))
        if not models[-1].rank_:
            np.testing.assert_allclose(models[-1].predict(X), noise.mean())
    assert sum(model.rank_ == 0 for model in models) >= 17
    assert np.mean([model.cv_score_ for model in models]) < 0.02


def test_sparse_layers_switch_inputs_off():
    X = np.random.default_rng(0).uniform(-1, 1, (200, 20))
    y = X[:, 3] * np.cos(3 * X[:, 11]) + 0.03 * np.random.default_rng(1).normal(size=200)
    models = [MultiIndexRegressor(random_state=seed).fit(X, y) for seed in range(3)]
    used = [np.flatnonzero(model.feature_importances_).tolist() for model in models]
    assert sum(model.best_params_["sparse"] for model in models) >= 2
    assert np.median([len(inputs) for inputs in used]) <= 5
    assert [3, 11] in used


def test_a_rank_that_is_too_low_keeps_one_of_several_equal_directions():
    scores = []
    for seed in range(11):
        X = np.random.default_rng(seed).uniform(-1, 1, (1200, 3))
        y = np.cos(3 * X).sum(axis=1)
        scores.append(quick(seed, rank=1).fit(X[:200], y[:200]).score(X[200:], y[200:]))
    assert np.median(scores) > 0.25  # one term of the three gives 1/3
