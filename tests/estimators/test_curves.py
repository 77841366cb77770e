"""Many outputs through their components, few also one by one, and bands and draws of curves."""

from functools import cache

import numpy as np
import pytest

import fewdim
from fewdim import MultiIndexRegressor, subspace_distance

pytestmark = pytest.mark.filterwarnings("ignore::fewdim.DataWarning")

PLANE = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 2)))[0]
X, X_NEW = np.split(np.random.default_rng(1).uniform(-1, 1, (500, 6)), [100])
NOISE = 0.03


def peak(inputs, points=60):
    """One index moves it, and the other scales it."""
    place, height = (inputs @ PLANE).T[..., None]
    t = np.linspace(-1, 1, points)
    return np.exp(0.4 * height - 4 * (t - 0.25 * place) ** 2)


def noisy(inputs, seed, points=60):
    return np.random.default_rng(seed).normal(peak(inputs, points), NOISE)


def quick(seed=0, **arguments):
    return MultiIndexRegressor(effort="quick", random_state=seed, **arguments)


@cache
def fitted(seed=0):
    return quick(seed).fit(X, noisy(X, seed))


def error(predicted, truth):
    return np.square(predicted - truth).mean() / truth.var(axis=0).mean()


def test_a_curve_is_one_network_on_its_own_plane():
    model = fitted()
    predicted = model.predict(X_NEW)
    assert error(predicted, peak(X_NEW)) < 0.02
    assert model.rank_ <= 3 and subspace_distance(model.components_[:2].T, PLANE) < 0.1
    np.testing.assert_allclose(model.network_.predict(X_NEW), predicted, atol=1e-9)
    np.testing.assert_allclose(model.link(model.transform(X_NEW)), predicted, atol=1e-12)
    step = 1e-6 * np.eye(6)[3]
    slopes = (model.predict(X[:5] + step) - model.predict(X[:5] - step)) / 2e-6
    np.testing.assert_allclose(model.predict_gradient(X[:5])[:, :, 3], slopes, atol=1e-5)


def test_the_components_do_not_hold_the_held_out_noise():
    """Components from all 30 rows would put these errors well under the noise itself."""
    Y = noisy(X[:30], 0, points=600)
    misses = quick().fit(X[:30] @ PLANE, Y).cv_predictions_ - peak(X[:30], 600)
    noise = Y - peak(X[:30], 600)
    assert np.vdot(misses, noise) / np.vdot(noise, noise) < 0.03


def test_simultaneous_bands_hold_whole_curves():
    def held(model, simultaneous):
        lower, upper = model.predict_interval(X_NEW, 0.9, simultaneous=simultaneous)
        Y = noisy(X_NEW, 99)
        return ((lower <= Y) & (upper >= Y)).all(axis=1).mean()

    assert 0.87 < np.mean([held(fitted(seed), True) for seed in range(5)]) < 0.98
    assert held(fitted(), False) < 0.3


def test_draws_are_curves_whose_areas_spread_as_the_errors_do():
    def roughness(curves):
        return np.square(np.diff(curves, axis=1)).mean() / np.square(curves).mean()

    ratios = []
    for model in map(fitted, range(3)):
        predicted = model.predict(X_NEW[:100])
        offsets = model.sample_y(X_NEW[:100], 30) - predicted[..., None]
        misses = predicted - peak(X_NEW[:100])
        areas = offsets.mean(axis=1).std() / misses.mean(axis=1).std()
        ratios.append([areas, roughness(offsets) / roughness(misses)])
    # With independent points, the areas would spread about a quarter as much.
    np.testing.assert_allclose(np.log2(np.median(ratios, axis=0)), 0, atol=0.8)
    np.testing.assert_allclose(model.sample_y(X[:9], 3)[4:], model.sample_y(X[4:9], 3), atol=1e-9)


def test_a_file_keeps_the_bands_and_the_draws(tmp_path):
    fitted().save(tmp_path / "curve.fewdim")
    for ask in (
        lambda model: model.predict_interval(X_NEW[:9], simultaneous=True),
        lambda model: model.sample_y(X_NEW[:9], 2),
    ):
        np.testing.assert_array_equal(ask(fewdim.load(tmp_path / "curve.fewdim")), ask(fitted()))


def test_a_field_in_a_tiny_unit_and_a_constant_point_are_not_lost():
    def fields(inputs):
        tiny = 1e-9 * np.outer(np.sin(2 * inputs[:, 0]), np.linspace(1, 2, 20))
        return np.c_[peak(inputs, 40), tiny, np.full(len(inputs), 0.1)]

    predicted, truth = quick().fit(X, fields(X)).predict(X_NEW), fields(X_NEW)
    assert error(predicted[:, :40], truth[:, :40]) < 0.03
    assert error(predicted[:, 40:60], truth[:, 40:60]) < 0.03
    assert (predicted[:, 60] == 0.1).all()


@pytest.mark.filterwarnings("ignore:No direction")
@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_curves_of_noise_have_rank_0(loss):
    Y = np.random.default_rng(0).poisson(5, (100, 50))
    model = quick(loss=loss).fit(X, Y)
    assert model.rank_ == 0
    np.testing.assert_allclose(model.predict(X[:1])[0], Y.mean(axis=0))


def test_a_fixed_rank_holds_for_a_curve():
    model = quick(rank=1).fit(X, noisy(X, 0))
    assert model.rank_ == 1 and model.network_.predict(X).shape == (100, 60)


def test_an_exact_output_loses_nothing_beside_noisy_ones():
    def exact(inputs):
        return np.tanh(inputs[:, 0] - inputs[:, 1])

    def ratio(seed):
        Y = np.c_[exact(X), np.random.default_rng(seed).normal(X[:, 2:4] ** 2, 0.3)]
        joint, alone = (quick(seed).fit(X, y).predict(X_NEW) for y in (Y, Y[:, 0]))
        return error(joint[:, 0], exact(X_NEW)) / error(alone, exact(X_NEW))

    assert np.median([ratio(seed) for seed in range(3)]) < 1.5


def test_a_number_beside_a_curve_loses_nothing():
    """The curve may end in a stretch of pure noise, whose points are unlike each other too."""

    def cost(inputs):
        return 1e-3 * (inputs[:, 0] + inputs[:, 1] ** 2)

    def ratio(seed, tail):
        Y = np.c_[noisy(X, seed), np.random.default_rng(9).normal(0, NOISE, (100, tail)), cost(X)]
        joint, alone = (quick(seed).fit(X, y).predict(X_NEW) for y in (Y, Y[:, -1]))
        assert error(joint[:, :60], peak(X_NEW)) < 0.03
        return error(joint[:, -1], cost(X_NEW)) / error(alone, cost(X_NEW))

    assert ratio(0, tail=0) < 3 and ratio(1, tail=30) < 3


def test_a_curve_of_counts():
    random = np.random.default_rng(0)
    mean, new_mean = 5 + 100 * peak(X), 5 + 100 * peak(X_NEW)
    model = quick(loss="poisson").fit(X, random.poisson(mean))
    predicted = model.predict(X_NEW)
    assert error(predicted, new_mean) < 0.05
    assert predicted.mean() == pytest.approx(new_mean.mean(), rel=0.02)
    np.testing.assert_allclose(np.exp(model.network_.predict(X_NEW)), predicted)
    lower, upper = model.predict_interval(X_NEW, simultaneous=True)
    counts = random.poisson(new_mean)
    assert lower.min() >= 0 and ((lower <= counts) & (counts <= upper)).all(axis=1).mean() > 0.8


def test_hubers_loss_ignores_spikes_on_a_curve():
    Y = noisy(X, 0)
    spiked = Y + 20 * (np.random.default_rng(1).random(Y.shape) < 0.005)
    assert error(quick().fit(X, spiked).predict(X_NEW), peak(X_NEW)) > 0.2
    assert error(quick(loss="huber").fit(X, spiked).predict(X_NEW), peak(X_NEW)) < 0.03


def test_a_copy_of_one_point_among_many_is_a_leak():
    Y = noisy(X, 0)
    findings = quick().fit(np.c_[X[:, :2], Y[:, 45] ** 3], Y).diagnostics_
    assert any(found.code == "leak" and "'y_46'" in found.message for found in findings)
