"""Means, quantiles and chances, where the output's law is known."""

import numpy as np
import pytest
from scipy import stats

from fewdim import DataWarning, MultiIndexClassifier, Space, propagate

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def found(plane, normal_space):
    return propagate(plane, normal_space, random_state=0)


def test_a_plane_of_normal_inputs_is_normal(found):
    assert [found.mean.estimate, found.std.estimate] == pytest.approx([0, 5], abs=0.1)
    q = [1e-6, 0.01, 0.5, 0.9, 0.9999]
    quantiles = found.quantile(q)
    np.testing.assert_allclose(quantiles.estimate, stats.norm.ppf(q, 0, 5), rtol=0.02, atol=0.1)
    assert (np.diff(quantiles[["lower", "estimate", "upper"]]) > 0).all()
    assert list(found.samples) == ["a", "b", "c", "y"]


@pytest.mark.parametrize("chance", [0.3, 1e-3, 1e-6])
def test_chances_on_both_sides(found, chance):
    limit = stats.norm.isf(chance, 0, 5)
    over, under = found.exceedance(limit), 1 - found.exceedance(-limit)
    assert [over.estimate, under.estimate] == pytest.approx([chance, chance], rel=0.4)
    assert over.lower < over.estimate < over.upper and under.upper < under.estimate < under.lower


def test_a_limit_out_of_reach_has_a_bound(plane):
    found = propagate(plane, Space(dict.fromkeys("abc", (0, 1))), random_state=0)
    assert list(found.exceedance(9)) == pytest.approx([0, 0, 1e-8])


def test_constraints_shape_the_inputs(plane):
    # On the triangle, 3 a + 4 b has the mean 7 / 3, and passes 3.5 in a corner of area 1 / 32.
    space = Space({"a": (0, 1), "b": (0, 1), "c": 0}, ["a + b <= 1"])
    found = propagate(plane, space, random_state=0)
    assert found.mean.estimate == pytest.approx(7 / 3, abs=0.08)
    assert found.exceedance(3.5).estimate == pytest.approx(1 / 16, rel=0.4)


def test_a_tail_that_no_run_reached_warns(plane):
    found = propagate(plane, Space({"a": stats.norm(0, 3), "b": 0, "c": 0}), random_state=0)
    with pytest.warns(DataWarning, match="extrapolates in .* of the cases beyond 45"):
        found.exceedance(45)


def test_a_space_that_no_run_reached_warns_once(plane):
    with pytest.warns(DataWarning, match="extrapolates in 100% of the space") as warned:
        propagate(plane, Space({"a": (40, 90), "b": 0, "c": 0}), random_state=0).quantile(0.9)
    assert len(warned) == 1


def test_refusals(found, mixed, mixed_space, normal_space):
    with pytest.raises(ValueError, match="between 0 and 1"):
        found.quantile(99)
    with pytest.raises(ValueError, match="several outputs"):
        propagate(mixed, mixed_space)
    X = normal_space.sample(20, random_state=0)
    classifier = MultiIndexClassifier(effort="quick", random_state=0).fit(X, X.a > 0)
    with pytest.raises(ValueError, match="is a classifier"):
        propagate(classifier, normal_space)
