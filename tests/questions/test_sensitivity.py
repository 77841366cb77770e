"""Sobol indices against functions whose variances are known."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from fewdim import DataWarning, MultiIndexRegressor, Network, Space, sensitivity
from fewdim._math.single_precision import SinglePrecisionNetwork
from fewdim._questions.anova import Polynomial, crossed, partial_variances
from fewdim._sampling.designs import sobol
from fewdim.plot import SensitivityDisplay


@pytest.fixture(scope="module")
def found(mixed, mixed_space):
    return sensitivity(mixed, mixed_space, output=0, random_state=0)


def test_sampled_and_exact_partial_variances_agree():
    def f(U):  # of variances 1, 4 and 9
        x, y = 12**0.5 * (U[..., 0] - 0.5), 12**0.5 * (U[..., 1] - 0.5)
        return x + 2 * x * y + 3 * x * y * stats.norm.ppf(U[..., 2])

    A, B = np.split(sobol(2**13, 6, np.random.default_rng(0)), 2, axis=1)
    F = f(crossed(A, B, np.eye(3, dtype=bool)))
    expected = [14, 1, 0, 0, 14, 13, 9, 4, 0, 0]
    assert partial_variances(F[..., None])[0] == pytest.approx(expected, abs=0.3)
    polynomial = Polynomial.fit(A, f(A), np.array([False, False, True]))
    assert polynomial.partial_variances() == pytest.approx(expected, abs=1e-4)
    np.testing.assert_allclose(polynomial.at_crossed(A, B), F - f(A).mean(), atol=1e-3)


@pytest.mark.parametrize(("outputs", "softness"), [((), 0), ((), 0.3), ((2,), 0.3)])
def test_the_single_precision_network_is_the_network(outputs, softness):
    normal = np.random.default_rng(0).normal
    parts = normal(size=(9, 3)), normal(size=9), 1e50 * normal(size=(9, *outputs)), 1e50
    slow, quick = (
        Network(*parts, softness=softness),
        SinglePrecisionNetwork(*parts, softness=softness),
    )
    for X in (normal(size=(20, 3)), 1e30 * normal(size=(2, 3))):
        np.testing.assert_allclose(quick.predict(X), slow.predict(X), atol=1e45)


def test_a_category_is_one_input_and_a_product_is_a_pair(found):
    # The variances of u, u v and the alloy are 3, 1 and 2 ninths.
    assert list(found.total.index) == ["u", "alloy", "v", "n"]
    np.testing.assert_allclose(found.first.estimate, np.array([3, 2, 0, 0]) / 6, atol=0.02)
    np.testing.assert_allclose(found.total.estimate, np.array([4, 2, 1, 0]) / 6, atol=0.02)
    assert list(found.pairs.index[:3]) == [("u", "alloy"), ("u", "v"), ("u", "n")]
    np.testing.assert_allclose(found.pairs.estimate, [0, 1 / 6, 0, 0, 0, 0], atol=0.02)
    for frame in (found.first, found.total, found.pairs):
        assert (np.diff(frame[["lower", "estimate", "upper"]], prepend=0, append=1) >= 0).all()


def test_of_many_inputs_all_have_indices_and_the_strongest_32_have_pairs():
    space, slopes = Space({f"x{k}": (0, 1) for k in range(34)}), np.r_[0.1, 0.1, [1] * 32]
    X = space.sample(120, random_state=0)
    model = MultiIndexRegressor(rank=1, effort="quick", random_state=0).fit(X, X @ slopes)
    found = sensitivity(model, space, random_state=0)
    np.testing.assert_allclose(found.total.estimate, slopes**2 / 32.02, atol=1e-4)
    assert set(found.pairs.index.to_frame().stack()) == set(X.columns[2:])


def test_a_noisier_table_gives_wider_ranges(plane, normal_space):
    X = 3 * normal_space.sample(60, random_state=0)
    y = 3 * X.a + 4 * X.b + np.random.default_rng(0).normal(0, 3, len(X))
    noisy = MultiIndexRegressor(effort="quick", random_state=0).fit(X, y)
    sure, unsure = (sensitivity(m, normal_space, random_state=0).total for m in (plane, noisy))
    np.testing.assert_allclose(sure.estimate, [0.36, 0.64, 0], atol=0.01)
    assert (unsure.upper - unsure.lower).a > 5 * (sure.upper - sure.lower).a


def test_the_space_decides_the_order_and_what_varies(plane):
    with pytest.warns(DataWarning, match="extrapolates in .*% of the space"):
        found = sensitivity(plane, Space({"c": 0, "b": 1, "a": (20, 90)}), random_state=0)
    assert found.first.estimate.to_dict() == pytest.approx({"a": 1}, abs=1e-3)
    assert found.pairs.empty


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Space(dict.fromkeys("abc", (0, 1)), ["a+b<=1"]), "constraints make them dependent"),
        (Space(dict.fromkeys("abc", (0, 1)), [], {("a", "b"): 0.5}), "correlations make them"),
        (Space(dict.fromkeys("abc", 0)), "Every input of the space is fixed"),
        (Space(dict.fromkeys("ab", (0, 1))), "no input 'c'"),
        (Space(dict.fromkeys("abc", 0) | {"d": (0, 1)}), "no variance"),
    ],
)
@pytest.mark.filterwarnings("ignore:The model has no input 'd'")
def test_refusals(plane, space, message):
    with pytest.raises(ValueError, match=message):
        _ = sensitivity(plane, space).total


def test_the_display_draws_the_largest_first(found):
    display = SensitivityDisplay(first=found.first, total=found.total)
    display.plot(Figure().add_subplot(), max_inputs=3)
    assert [label.get_text() for label in display.ax_.get_yticklabels()] == ["u", "alloy", "v"]
    assert display.total_bars_.datavalues == pytest.approx(found.total.estimate[:3].to_numpy())
    assert display.first_bars_.datavalues == pytest.approx(found.first.estimate[:3].to_numpy())
