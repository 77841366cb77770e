"""Correlated inputs, tables of samples, reliability and Shapley effects, against closed forms."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtr

from fewdim import (
    DataWarning,
    MultiIndexRegressor,
    Space,
    calibrate,
    propagate,
    reliability,
    sensitivity,
)

NORMAL = {name: stats.norm() for name in "abc"}
PAIRS = {("a", "b"): -0.5, ("b", "c"): 0.7}
R = np.array([[1, -0.5, 0], [-0.5, 1, 0.7], [0, 0.7, 1]])
SPACE = Space(NORMAL, correlation=PAIRS)
SLOPES = np.array([3.0, 4, 0])  # those of the fixture `plane`
SD = np.sqrt(SLOPES @ R @ SLOPES)


@pytest.fixture(scope="module")
def pair(normal_space):
    """An exact model of p = a and q = b."""
    X = 3 * normal_space.sample(60, random_state=0)
    with pytest.warns(DataWarning, match="is a copy of the target"):
        return MultiIndexRegressor(effort="quick", random_state=0).fit(
            X, pd.DataFrame({"p": X.a, "q": X.b})
        )


def holds(found, truth):
    return np.all((found["lower"] <= truth) & (truth <= found["upper"]))


def linear_shapley(slopes, C):
    """If each input's conditional mean is linear in the others, as it is for normal inputs."""

    def explained(S):
        return slopes @ C[:, S] @ np.linalg.pinv(C[np.ix_(S, S)], 1e-9) @ C[S] @ slopes if S else 0

    effects = np.zeros(len(C))
    for order in map(list, permutations(range(len(C)))):
        effects[order] += np.diff([explained(order[:s]) for s in range(len(C) + 1)])
    return effects / effects.sum()


def test_the_spread_and_a_far_tail_follow_the_correlation(plane):
    found = propagate(plane, SPACE, noise=False, random_state=0)
    assert found.std.estimate == pytest.approx(SD, rel=0.01)
    assert found.exceedance(4 * SD).estimate == pytest.approx(ndtr(-4), rel=0.1)
    np.testing.assert_allclose(found.samples.iloc[:, :3].corr(), R, atol=0.01)


def test_a_tail_under_a_rule_and_a_correlation(pair):
    space = Space(NORMAL, ["b > 1"], PAIRS | {("a", "b"): 0.5})
    both = stats.multivariate_normal(cov=[[1, 0.5], [0.5, 1]]).cdf([-3.5, -1])
    found = propagate(pair, space, output="p", random_state=0).exceedance(3.5)
    assert found.estimate == pytest.approx(both / ndtr(-1), rel=0.1)


@pytest.mark.parametrize(("p", "q"), [(-1, 0), (1, 1.5), (2.4, 2.7), (3, 3), (4.3, 4.5), (4, 50)])
def test_the_chance_of_meeting_two_limits(pair, p, q):
    space = Space(NORMAL, correlation={("a", "b"): 0.8})
    both = stats.multivariate_normal(cov=[[1, 0.8], [0.8, 1]]).cdf([-p, -q])
    failure = ndtr(-p) + ndtr(-q) - both
    found = reliability(pair, space, {"p": (None, p), "q": (None, q)}, random_state=0)
    assert 1 - found.estimate == pytest.approx(failure, rel=0.06)
    # A 90% range may miss, but not by its own width.
    assert abs(1 - found.estimate - failure) < found.upper - found.lower < 0.5 * failure


def test_both_ends_of_a_limit_count_however_rare(pair):
    found = reliability(pair, SPACE, {"q": (-4.5, 4.5)}, random_state=0)
    assert 1 - found.estimate == pytest.approx(2 * ndtr(-4.5), rel=0.06)


def test_each_output_has_its_own_noise(normal_space):
    X = normal_space.sample(200, random_state=0)
    Y = X[["a"]].to_numpy() + np.random.default_rng(0).normal(0, 0.5, (200, 2))
    model = MultiIndexRegressor(effort="quick", random_state=0).fit(X, Y)
    limits = {0: (0, None), 1: (0, None)}
    noisy, exact = (reliability(model, normal_space, limits, noise, 0) for noise in (True, False))
    assert noisy.estimate == pytest.approx(1 / 4 + np.arcsin(0.8) / (2 * np.pi), abs=0.03)
    assert exact.estimate == pytest.approx(0.5, abs=0.03) and holds(exact, 0.5)


@pytest.mark.parametrize(
    ("space", "limits", "message"),
    [
        (SPACE, {}, "at least one limit"),
        (SPACE, {"p": (None, None)}, "at least one limit"),
        (SPACE, [(0, 1)], "must be a dict"),
        (SPACE, {"p": 3}, r"must be \(lower, upper\)"),
        (SPACE, {"p": (2, 1)}, "No value of 'p'"),
        (SPACE, {"z": (0, 1)}, "no output 'z'"),
        (SPACE.sample(3, random_state=0), {"p": (0, 1)}, "has 3 rows, but needs at least 10"),
        (SPACE.sample(20, random_state=0)[["a", "b"]], {"p": (0, 1)}, "no column 'c'"),
        (SPACE.sample(20, random_state=0).assign(b=np.nan), {"p": (0, 1)}, "'b' is NaN"),
        (np.zeros((20, 3)), {"p": (0, 1)}, "Space or a DataFrame"),
    ],
)
def test_refusals(pair, space, limits, message):
    with pytest.raises((ValueError, TypeError), match=message):
        reliability(pair, space, limits)


@pytest.mark.parametrize("n", [203, 20_000])
def test_samples_give_their_own_answer_and_the_range_of_their_number(pair, n):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 4)), columns=list("cbza"))
    good = ((table.a < 1) & (table.b > -1.5)).mean()
    limits = {"p": (None, 1), "q": (-1.5, None)}
    found = pd.DataFrame([reliability(pair, table, limits, False, seed) for seed in range(3)])
    np.testing.assert_allclose(found.estimate, good, atol=2e-4)
    binomial = 2 * 1.645 * np.sqrt(good * (1 - good) / n)
    assert 0.6 < (found.upper - found.lower).mean() / binomial < 1.8

    spread = propagate(pair, table, output="p", noise=False, random_state=0)
    assert spread.mean.estimate == pytest.approx(table.a.mean(), abs=1e-3)
    assert 0.6 < (spread.mean.upper - spread.mean.lower) / (2 * 1.645 / n**0.5) < 1.8
    np.testing.assert_allclose(spread.samples.p, table.a[spread.samples.index], atol=0.01)


def test_few_samples_cannot_vouch_for_a_tail(pair):
    table = SPACE.sample(30, random_state=0)
    found = reliability(pair, table, {"p": (None, 5), "q": (None, 5)}, random_state=0)
    assert found.estimate == 1 and found.lower == pytest.approx(0.1 ** (1 / 30), abs=0.01)
    quantiles = propagate(pair, table, output="p", random_state=0).quantile([0.01, 0.5, 0.99])
    assert list(np.isinf(quantiles.lower)) == list(np.isinf(quantiles.upper))[::-1] == [1, 0, 0]


def test_samples_may_hold_categories(mixed, mixed_space):
    table = mixed_space.sample(50, random_state=1)
    found = propagate(mixed, table, output=0, noise=False, random_state=0)
    assert found.mean.estimate == pytest.approx(mixed.predict(table)[:, 0].mean(), abs=1e-4)


def test_shapley_effects_of_a_linear_gaussian_model(plane):
    found = sensitivity(plane, SPACE, random_state=0).shapley
    np.testing.assert_allclose(found.estimate, linear_shapley(SLOPES, R), atol=0.005)
    assert holds(found, linear_shapley(SLOPES, R)) and (found.upper - found.lower).max() < 0.03
    assert found.estimate.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("rule", "between"), [("a + b + c == 1", -1 / 2), ("a + b + c <= 1", -1 / 3)]
)
def test_shapley_effects_of_a_mixture(plane, rule, between):
    found = sensitivity(plane, Space(dict.fromkeys("abc", (0, 1)), [rule]), random_state=0).shapley
    truth = linear_shapley(SLOPES, np.where(np.eye(3), 1, between))
    np.testing.assert_allclose(found.estimate, truth, atol=0.025)
    assert holds(found, truth)


def test_shapley_effects_under_a_curved_rule(normal_space):
    """On a thin ring, b tells the square of a, although the two have no correlation."""
    X = normal_space.sample(80, random_state=0)
    model = MultiIndexRegressor(effort="quick", random_state=0).fit(X, X.a**2)
    ring = Space({"a": (-1, 1), "b": (-1, 1), "c": 0}, ["0.98 < hypot(a, b) < 1"])
    found = sensitivity(model, ring, random_state=0).shapley
    np.testing.assert_allclose(found.estimate, 0.5, atol=0.03)


def test_independent_inputs_share_an_interaction_equally(mixed, mixed_space):
    found = sensitivity(mixed, mixed_space, output=0, random_state=0)
    alone, interaction = np.array([1 / 3, 2 / 9, 0, 0]), np.array([1, 0, 1, 0]) / 18
    np.testing.assert_allclose(found.shapley.estimate, 1.5 * (alone + interaction), atol=0.015)
    assert found.shapley.estimate.sum() == pytest.approx(1)


def test_a_measurement_informs_an_input_that_is_correlated_with_its_cause(pair):
    with pytest.warns(DataWarning, match="say less than the space does"):
        found = calibrate(pair, SPACE, pd.DataFrame({"q": [1.5]}), noise=0.5, random_state=0)
    gain = R[1] / (1 + 0.5**2)
    np.testing.assert_allclose(found.samples.mean(), 1.5 * gain, atol=0.07)
    np.testing.assert_allclose(found.samples.cov(), R - np.outer(gain, R[1]), atol=0.1)


def test_a_correlation_with_a_setting_is_named_as_unused(pair):
    measured = pd.DataFrame({"c": [1.0], "p": [0.0], "q": [1.5]})
    with pytest.warns(DataWarning, match="correlation of 'b' and 'c' is not used"):
        calibrate(pair, SPACE, measured, noise=0.1, random_state=0)
