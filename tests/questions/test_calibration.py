"""Calibration against posteriors that are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from fewdim import DataWarning, MultiIndexRegressor, Space, calibrate
from fewdim._questions.calibration.calibrate import undetermined
from fewdim._space.space import domain_of

pytestmark = pytest.mark.filterwarnings("error")


def test_a_normal_prior_and_a_plane_give_the_conjugate_posterior(plane, normal_space):
    b = np.linspace(-1, 1, 4)
    table = pd.DataFrame({"B": b, "c": 0.0, "strain": 3 * 0.8 + 4 * b})
    found = calibrate(plane, normal_space, table, noise=2, random_state=0)
    # The precision is 1 + 4 (3 / 2)^2.
    expected = stats.norm.ppf([0.5, 0.05, 0.95], 0.8 * 9 / 10, 10**-0.5)
    np.testing.assert_allclose(found.summary.loc["a"], expected, atol=0.04)
    assert list(found.samples) == ["a"] and found.undetermined.empty


def test_repeated_measurements_do_not_remove_the_models_error(normal_space):
    X = normal_space.sample(40, random_state=0)
    y = 3 * X.a + 4 * X.b + np.random.default_rng(0).normal(0, 0.5, len(X))
    model = MultiIndexRegressor(effort="quick", random_state=0).fit(X, y)
    table = pd.DataFrame({"b": 0.0, "c": 0.0, "y": np.full(100, 1.5)})
    spread = calibrate(model, normal_space, table, 1e-3, random_state=0).samples.a.std()
    assert 0.3 < spread / (0.5 / 40**0.5 / 3) < 10  # over the error of a fitted intercept


def test_what_the_measurements_cannot_see_is_named(plane, normal_space):
    with pytest.warns(DataWarning, match="less than the space does about 'c'.*'a' and 'b' only in"):
        found = calibrate(plane, normal_space, {"y": [2.0]}, 0.1, random_state=0)
    np.testing.assert_allclose(found.undetermined, [[0.8, -0.6, 0], [0, 0, 1]], atol=0.03)
    np.testing.assert_allclose(found.samples.std(), [0.8, 0.6, 1], atol=0.08)


def test_an_equality_holds_and_determines_the_rest(plane):
    space = Space({"a": (0, 1), "b": (0, 1), "c": (0, 1)}, ["a + b == 1", "c <= 0.5"])
    found = calibrate(plane, space, {"c": [0.2], "y": [3.7]}, 0.02, random_state=0)
    np.testing.assert_allclose(found.samples.sum(axis=1), 1)
    np.testing.assert_allclose(found.summary.estimate, [0.3, 0.7], atol=0.1)


def test_several_outputs_find_a_choice_and_a_whole_number(mixed, mixed_space):
    table = pd.DataFrame({"u": [0.0, 0.5], "v": 0.0, "y_1": [1, 1.5], "y_2": [3, np.nan]})
    found = calibrate(mixed, mixed_space, table, {"y_2": 0.1, "y_1": 0.05}, random_state=0)
    expected = {"alloy=tin": 0, "alloy=zinc": 1, "alloy=lead": 0, "n": 3}
    assert found.summary.estimate.to_dict() == expected
    assert found.samples.drop_duplicates().values.tolist() == [["zinc", 3]]


@pytest.mark.parametrize(
    ("a", "y", "message"),
    [((0, 1), 9.0, "No values in the space fit"), ((40, 90), 200.0, "extrapolates in 100%")],
)
def test_doubtful_answers_warn(plane, a, y, message):
    with pytest.warns(DataWarning) as warned:
        calibrate(plane, Space({"a": a, "b": 0, "c": 0}), {"y": [y]}, 0.1, random_state=0)
    assert any(message in str(warning.message) for warning in warned)


def test_a_row_without_an_output_is_named_and_a_tiny_noise_works(plane):
    space, table = Space({"a": (-1, 1), "b": 0, "c": 0}), {"y": [1.5, np.nan]}
    with pytest.warns(DataWarning, match="Left out row 1 of the measurements"):
        found = calibrate(plane, space, table, 1e-300, random_state=0)
    assert found.summary.loc["a"].to_numpy() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(("spread", "count"), [(0.02, 0), (1, 1)])
def test_a_flat_direction_is_undetermined_only_if_the_posterior_is_wide(spread, count):
    prior = np.linspace(0, 1, 101)[:, None]
    domain, posterior = domain_of(Space({"a": (-1, 1)})), 0.5 + spread * (prior - 0.5)
    assert (
        len(undetermined(lambda U: (U - 0.5) ** 2 / spread**2, domain, prior, posterior)) == count
    )


def test_a_sampler_that_cannot_move_warns(plane):
    # No move keeps an equality between inputs that are not uniform.
    space = Space({"a": stats.norm(), "b": stats.expon(), "c": 0}, ["a + b == 1"])
    with pytest.warns(ConvergenceWarning, match="disagree about 'a'"):
        calibrate(plane, space, {"y": [4]}, 0.01, random_state=0)


@pytest.mark.parametrize(
    ("table", "noise", "message"),
    [
        ({"a": [0], "b": [0], "c": [0], "y": [1]}, 1, "Nothing is unknown"),
        ({"b": [0]}, 1, "has no column 'y'"),
        ({"y": [np.nan]}, 1, "no value of an output"),
        ({"y": ["high"]}, 1, "must hold numbers"),
        ({"c": [0, np.nan], "y": [1, 2]}, 1, "'c' is missing in row 1 of"),
        ({"y": [1]}, 0, "positive standard deviation"),
        ({"y": [1]}, [1, 2], "2 numbers for 1 output"),
        ({"b": [0], "y": [1]}, 1, "ties an unknown input"),
    ],
)
def test_refusals(plane, table, noise, message):
    with pytest.raises(ValueError, match=message):
        calibrate(plane, Space(dict.fromkeys("abc", (0, 1)), ["a + b <= 1"]), table, noise)
