import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize

from fewdim import Network, representation_cost
from fewdim.theory import balanced_factors, function_rank, layer_cost

DEPTHS = [2, 3, 4, 7, 50]
THIRDS = 2 * np.pi / 3 * np.arange(3)


def from_rows(M):
    """A network whose a_k w_k are these rows, with no hyperplane shared."""
    return Network(M, np.arange(len(M)) + np.pi, np.ones(len(M)), 0)


def assert_cost(network, depth, value, rtol=1e-10):
    lower, upper = representation_cost(network, depth)
    assert lower <= upper
    assert_allclose([lower, upper], value, rtol=rtol)


def product(layers):
    return np.linalg.multi_dot([*layers[::-1], np.eye(layers[0].shape[1])])


def test_balanced_factors_worked_example():
    layers = balanced_factors(np.diag([1, 8]), 4)
    assert_allclose([np.linalg.svd(W, compute_uv=False) for W in layers], [[2, 1]] * 3)
    assert layer_cost(layers, [1, 1]) == pytest.approx(17 / 4)


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("rank", [0, 1, 3])
def test_balanced_factors_multiply_back_at_the_schatten_cost(rank, depth):
    rng = np.random.default_rng(0)
    W = rng.normal(size=(6, rank)) @ rng.normal(size=(rank, 4))
    layers, s = balanced_factors(W, depth), np.linalg.svd(W, compute_uv=False)[:rank]
    assert len(layers) == depth - 1
    assert_allclose(product(layers), W, atol=1e-12)
    squares = (depth - 1) * (s ** (2 / (depth - 1))).sum()
    assert depth * layer_cost(layers, np.zeros(6)) == pytest.approx(squares)


@pytest.mark.parametrize(
    ("M", "depth", "value"),
    [
        (np.diag([1, 8]), 2, 9),
        (np.diag([1, 8]), 3, 5),
        (np.diag([1, 8]), 4, 1 + np.sqrt(8)),
        *[([[2, 4], [-3, -6], [0, 0]], L, 125 ** (1 / L)) for L in DEPTHS],
        *[(np.c_[np.cos(THIRDS), np.sin(THIRDS)], L, 2 * 1.5 ** (2 / L)) for L in DEPTHS],
        ([[1, 0], [0.6, 0.8]], 3, 7.2 ** (1 / 3)),
        ([[1, 0], [0, 1], [1, 1]], 2, 2 + np.sqrt(2)),
        ([[1, 0], [0, 1], [1, 1]], 3, 2.8096748604),
        ([[1, 0], [0, 1], [1, 1]], 4, 2.5681472347),
        (np.zeros((2, 2)), 4, 0),
        (np.zeros((0, 2)), 4, 0),
    ],
)
def test_worked_examples(M, depth, value):
    assert_cost(from_rows(M), depth, value)


@pytest.mark.parametrize("depth", [2, 4, 50])
@pytest.mark.parametrize(
    ("W", "b", "a", "shallow", "rank"),
    [
        ([[1], [1]], [0, 0], [2, -1], 1, 1),
        ([[1], [-1]], [0, 0], [1, 1], 2, 1),
        ([[1], [-1]], [0, 0], [1, -1], 2, 1),
        ([[1], [-1], [1]], [0, 0, -1], [1, -1, -1], 1, 1),
        ([[1, 0], [-1, 0], [0, 1], [0, -1]], [0, 0, 0, 0], [1, -1, 1, -1], np.sqrt(8), 1),
        ([[0.1, 0.7], [0.3, 2.1]], [0.2, 0.6], [3, -1], 0, 0),
    ],
)
def test_units_that_share_a_hyperplane(W, b, a, shallow, rank, depth):
    network = Network(W, b, a, 0)
    assert_cost(network, depth, shallow ** (2 / depth))
    assert function_rank(network) == rank


@pytest.mark.parametrize(("offset", "cost"), [(1e-14, 0), (1e-10, 2)])
def test_hyperplanes_merge_within_the_stated_tolerance(offset, cost):
    assert_cost(Network([[1], [1]], [1, 1 + offset], [1, -1], 0), 2, cost)


@pytest.mark.parametrize("depth", DEPTHS)
def test_slope_across_the_kinks_is_paid_for_separately(depth):
    network = Network([[1, 0], [0, 1], [0, -1]], [0, 0, 0], [3, 1, -1], 0)  # 3 relu(x) + y
    assert_cost(network, depth, 3 ** (2 / depth) + 2 ** (2 / depth))


def sharing_network(rng, d, kinks, pairs):
    """Generic units, some of them repeated the other way round with a weight of their own."""
    W, b = rng.normal(size=(kinks, d)), rng.normal(size=kinks)
    a = rng.normal(size=kinks) * np.where(np.arange(kinks) < pairs, 10 * kinks, 1)
    opposed = -a[:pairs] + rng.normal(size=pairs)
    return Network(np.r_[W, -3 * W[:pairs]], np.r_[b, -3 * b[:pairs]], np.r_[a, opposed / 3], 0)


@pytest.mark.parametrize("seed", range(6))
def test_shallow_cost_matches_a_linear_programme(seed):
    rng = np.random.default_rng(seed)
    net, X = sharing_network(rng, 2, 4, 2), 30 * rng.normal(size=(60, 2))
    X = np.r_[X, X / 30]
    # The cheapest match among its units, both ways round, and lines at a grid of angles.
    z = (X @ net.W.T + net.b) / np.linalg.norm(net.W, axis=1)
    angles = np.linspace(0, np.pi, 200, endpoint=False)
    lines = X @ [np.cos(angles), np.sin(angles)] / 2
    atoms = np.c_[np.maximum(z, 0), np.maximum(-z, 0), lines]
    atoms, y = atoms[1:] - atoms[0], net.predict(X[1:]) - net.predict(X[:1])
    least = linprog(np.ones(2 * atoms.shape[1]), A_eq=np.c_[atoms, -atoms], b_eq=y).fun
    assert_cost(net, 2, least, rtol=1e-4)


@pytest.mark.parametrize("depth", [3, 4, 8])
def test_cost_is_the_least_over_rescalings_of_the_literal_layers(depth):
    rng = np.random.default_rng(depth)
    W, a = rng.normal(size=(5, 3)), rng.normal(size=5)

    def literal(logs):
        return layer_cost(balanced_factors(np.exp(logs)[:, None] * W, depth), a / np.exp(logs))

    assert_cost(
        Network(W, rng.normal(size=5), a, 0), depth, minimize(literal, np.zeros(5)).fun, 1e-8
    )


@pytest.mark.parametrize("steps", [1, 2, 4])
def test_bounds_hold_before_they_meet(steps, monkeypatch):
    network = from_rows(np.random.default_rng(0).normal(size=(6, 3)) * [1, 0.1, 0.01])
    value = representation_cost(network, 6).upper
    monkeypatch.setattr("fewdim._math.cost.MAX_STEPS", steps)
    lower, upper = representation_cost(network, 6)
    assert lower < value < upper


@pytest.mark.parametrize("seed", range(10))
def test_cost_depends_on_the_function_alone(seed):
    rng = np.random.default_rng(seed)
    W, b, a = rng.normal(size=(6, 4)), rng.normal(size=6), rng.normal(size=6)
    W[:, 3] = 0
    w, g = rng.normal(size=(1, 4)), np.exp(3 * rng.normal(size=16))
    # Split each unit in two, add a line and take it away again, rescale the units, and rotate.
    Q = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    disguised = Network(
        g[:, None] * np.r_[W, W, w, -w, w, -w] @ Q,
        g * np.r_[b, b, 1, -1, 2, -2],
        np.r_[3 * a, -2 * a, 1, -1, -1, 1] / g,
        5,
    )
    assert function_rank(disguised) == 3
    for depth in DEPTHS:
        assert_cost(disguised, depth, representation_cost(Network(W, b, a, 0), depth).upper)


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (40, 20)])
@pytest.mark.parametrize("depth", [16, 50, 1000])
def test_round_off_does_not_count_as_rank_at_great_depth(depth, shape):
    rng = np.random.default_rng(0)
    for _ in range(20):
        M = np.outer(rng.normal(size=shape[0]), rng.normal(size=shape[1]))
        assert_cost(from_rows(M), depth, np.linalg.norm(M, axis=1).sum() ** (2 / depth))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_orthogonal_rows_add_at_any_scale(scale):
    lengths = scale * np.array([1, 1e-5, 1e-10])
    assert_cost(from_rows(np.diag(lengths)), 50, (lengths ** (2 / 50)).sum())


@pytest.mark.parametrize("pairs", [0, 100])
def test_a_thousand_units_get_ordered_bounds_that_meet_at_depth_2(pairs):
    network = sharing_network(np.random.default_rng(0), 20, 1000 - pairs, pairs)
    lower, upper = representation_cost(network, 50)
    assert 0 < lower <= upper
    assert_allclose(*representation_cost(network, 2), rtol=1e-9)


@pytest.mark.parametrize("depth", [2, 5])
def test_soft_units_in_general_position_cost_what_sharp_ones_do(depth):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(5, 3)), rng.normal(size=5), rng.normal(size=5), 0
    sharp = representation_cost(Network(*weights), depth).upper
    assert_cost(Network(*weights, softness=rng.random(5)), depth, sharp)


@pytest.mark.parametrize("softness", [[0.5, 0.5, 0.5], [1, 0.2, 3], [0, 1, 1]])
def test_bounds_hold_for_soft_units_that_cancel_in_part(softness):
    net = Network([[1], [-1], [2]], [0, 0, 1], [1, -2, 0.7], 0, softness=softness)
    slopes = net.gradient(np.sinh(np.linspace(-14, 14, 20_000))[:, None])[:, 0]
    # In one dimension R_2 is known (Savarese, Evron, Soudry and Srebro).
    true = max(np.abs(np.diff(slopes)).sum(), abs(slopes[0] + slopes[-1]))
    lower, upper = representation_cost(net, 2)
    assert 0.8 * true < lower <= true * (1 + 1e-6)
    assert true <= upper * (1 + 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: representation_cost(from_rows(np.eye(2)), 1), "integer from 2"),
        (lambda: representation_cost(from_rows(np.eye(2)), 2.5), "integer from 2"),
        (lambda: representation_cost(Network(np.eye(2), [0, 0], np.eye(2), 0), 2), "one output"),
        (lambda: representation_cost(np.eye(2), 2), "Expected a Network"),
        (lambda: balanced_factors([[np.nan]], 3), "NaN"),
        (lambda: layer_cost([], [1]), "at least one matrix"),
        (lambda: layer_cost([np.ones((4, 3)), np.ones((3, 2))], np.ones(3)), "do not chain"),
        (lambda: layer_cost([np.ones((4, 3))], np.ones(3)), "do not chain"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
