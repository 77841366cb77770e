import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fewdim import Network

GOOD = {"W": np.ones((3, 2)), "b": np.zeros(3), "a": np.ones(3), "c": 0.0}


def random_network(outputs, softness, units=7):
    rng = np.random.default_rng(0)
    W, b, a, c = (rng.normal(size=s) for s in [(units, 4), units, (units, *outputs), outputs])
    return Network(W, b, a, c, softness=softness * rng.random(units))


@pytest.mark.parametrize("softness", [0, 0.7])
@pytest.mark.parametrize("outputs", [(), (1,), (3,)])
class TestAgainstTheFormula:
    def test_values_across_several_blocks(self, outputs, softness):
        net = random_network(outputs, softness, units=5000)
        X = np.random.default_rng(1).normal(size=(50, 4))
        z = X @ net.W.T + net.b
        expected = (z + np.hypot(z, net.softness)) / 2 @ net.a + net.c
        assert_allclose(net.predict(X), expected, atol=1e-10, strict=True)

    def test_gradient_matches_finite_differences(self, outputs, softness):
        net = random_network(outputs, softness)
        X = np.random.default_rng(1).normal(size=(50, 4))
        slopes = [(net.predict(X + h) - net.predict(X - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
        assert_allclose(net.gradient(X), np.stack(slopes, axis=-1), atol=1e-7, strict=True)

    def test_gradient_does_not_depend_on_the_blocks(self, outputs, softness):
        net = random_network(outputs, softness, units=5000)
        X = np.random.default_rng(1).normal(size=(40, 4))
        assert_allclose(net.gradient(X), np.vstack([net.gradient([x]) for x in X]), atol=1e-10)


def test_unit_is_off_on_its_kink():
    assert_array_equal(Network([[2]], [0], [1], 0).gradient([[-1], [0], [1]]), [[0], [0], [2]])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_relu_is_exact_where_squares_would_leave_the_floats(scale):
    net = Network([[scale]], [0], [1 / scale], 0)
    assert_allclose(net.predict([[-1], [2]]), [0, 2])
    assert_allclose(net.gradient([[-1], [2]]), [[0], [1]])


def test_no_units_and_no_rows():
    constant = Network(np.empty((0, 2)), [], [], 3)
    assert_array_equal(constant.predict(np.ones((2, 2))), [3, 3])
    assert_array_equal(constant.gradient(np.ones((2, 2))), np.zeros((2, 2)))
    assert Network(**GOOD).predict(np.empty((0, 2))).shape == (0,)


@pytest.mark.parametrize(
    "clone", [lambda net: net, copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))]
)
def test_network_cannot_be_changed(clone):
    W = np.ones((3, 2))
    net = clone(Network(**{**GOOD, "W": W}))
    W[:] = 5
    assert_array_equal(net.W, 1)
    with pytest.raises(ValueError, match="read-only"):
        net.W[0] = 0
    with pytest.raises(AttributeError):
        net.c = 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"W": np.ones(3)}, "W must have 2 dimensions"),
        ({"b": np.zeros(2)}, "b has shape"),
        ({"a": np.ones(4)}, "a has shape"),
        ({"c": [0, 0]}, "c has shape"),
        ({"a": [1, np.nan, 1]}, "a contains NaN"),
        ({"softness": -1}, "must not be negative"),
    ],
)
def test_bad_weights_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Network(**GOOD | change)


@pytest.mark.parametrize("method", ["predict", "gradient"])
@pytest.mark.parametrize("X", [np.ones(2), np.ones((4, 3)), [[0, np.inf]]])
def test_bad_rows_are_refused(method, X):
    with pytest.raises(ValueError, match=r"^X "):
        getattr(Network(**GOOD), method)(X)


def test_a_huge_row_has_its_value_and_slope_and_changes_no_other_row():
    network = Network([[1.0], [-1.0]], [0.1, 0.2], [2.0, 3.0], 0.5, softness=0.3)
    X = np.array([[1e160], [-1e300], [0.7]])
    np.testing.assert_allclose(network.predict(X)[:2], [2e160, 3e300])
    np.testing.assert_allclose(network.gradient(X)[:2, 0], [2, -3])
    assert network.predict(X)[2] == network.predict([[0], [0], [0.7]])[2]
    with pytest.raises(ValueError, match="overflows"):
        network.predict([[1e308]])
