from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fewdim import ActiveSubspace, Network, representation_cost, theory

SLACK = 1 + 1e-9
AXES = Network(np.eye(2), [0, 0], [1, 1], 0)
AXES_SUBSPACE = ActiveSubspace.from_gaussian(AXES, [0, 0], np.eye(2))
RIDGE = Network([[1, 0]], [0], [10], 0)


def assert_ascending(*values):
    assert all(first <= second * SLACK for first, second in pairwise(values)), values


def random_network(rng, d, rank, units=8):
    W = rng.normal(size=(units, rank)) @ rng.normal(size=(rank, d))
    return Network(W, rng.normal(size=units), rng.normal(size=units), 0)


@pytest.mark.parametrize("L", [2, 3, 4, 9, 50])
@pytest.mark.parametrize("seed", range(12))
def test_chain_of_inequalities_on_random_layers(seed, L):
    rng = np.random.default_rng(seed)
    d, units, inner = rng.integers(1, 8, 3)
    sizes = [d, *[inner] * (L - 2), units]
    # Near-orthogonal middle layers, or a deep product would lose its rank to rounding.
    layers = [rng.normal(size=(m, n)) for n, m in pairwise(sizes)]
    layers[1:-1] = [np.linalg.qr(W)[0] * rng.uniform(0.8, 1.25, inner) for W in layers[1:-1]]
    W = np.linalg.multi_dot([*layers[::-1], np.eye(d)])
    a = rng.normal(size=units) * 10 ** rng.uniform(-3, 2, units)
    net = Network(W, rng.normal(size=units), a, 0)
    subspace = ActiveSubspace.from_network(net, rng.standard_cauchy((rng.integers(1, 60), d)))

    P, rank = np.abs(a) @ np.linalg.norm(W, axis=1), min(sizes)
    lower, upper = representation_cost(net, L)
    sides = theory.rank_inequality(net, L)
    assert theory.function_rank(net) == rank
    assert_allclose(sides, [P ** (2 / L), rank ** ((L - 2) / L) * P ** (2 / L)])
    assert_ascending(sides.left, lower, upper, lower, sides.right)
    assert_ascending(upper, theory.layer_cost(layers, a))

    plain, sharp = (theory.variation_inequality(net, subspace, L, sharp=s) for s in (False, True))
    assert plain.right == pytest.approx(upper ** (L / 2))
    assert_ascending(plain.left ** (2 / L), sharp.left ** (2 / L), lower)
    sigma = subspace.singular_values[: subspace.rank(1e-12)]
    assert (sigma <= theory.spectrum_bound(net, L)[: len(sigma)] * SLACK).all()


@pytest.mark.parametrize("softness", [0, 0.5])
@pytest.mark.parametrize("seed", range(12))
def test_lemma_holds_where_units_share_hyperplanes(seed, softness):
    rng = np.random.default_rng(seed)
    planes = rng.normal(size=(4, 4))[rng.integers(4, size=8)] * rng.choice([-1, 1], (8, 1))
    net = Network(planes[:, :3], planes[:, 3], rng.normal(size=8), 0, softness=softness)
    subspace = ActiveSubspace.from_network(net, rng.normal(size=(100, 3)))
    for L in (2, 3, 6, 50):
        left, right = theory.rank_inequality(net, L)
        assert_ascending(left, *representation_cost(net, L), right)
        assert_ascending(*theory.variation_inequality(net, subspace, L, sharp=True))


def test_bounds_are_attained_by_a_unit_that_is_always_on():
    subspace = ActiveSubspace.from_network(RIDGE, [[1, 1]])
    assert_allclose(theory.variation_inequality(RIDGE, subspace, 4), [10, 10])
    assert_allclose(theory.spectrum_bound(RIDGE, 4), [10, 10 / 4])


def test_variation_worked_example():
    assert_allclose(theory.variation_inequality(AXES, AXES_SUBSPACE, 2), [1, 2])
    sharp = theory.variation_inequality(AXES, AXES_SUBSPACE, 2, sharp=True)
    assert sharp.left == pytest.approx((np.sqrt(3) + 1) / 2)


@pytest.mark.filterwarnings("error")
def test_sides_too_large_for_a_float_are_infinite():
    assert theory.variation_inequality(AXES, AXES_SUBSPACE, 5000) == (np.inf, np.inf)


def test_cost_tends_to_the_rank():
    net = random_network(np.random.default_rng(0), 6, 3)
    assert_allclose(representation_cost(net, 10_000), 3, rtol=1e-3)


def test_theorem_1_worked_example():
    assert theory.depth_threshold(RIDGE, AXES_SUBSPACE) == pytest.approx(9.643856)
    assert theory.depth_threshold(RIDGE, AXES_SUBSPACE, sharp=True) == pytest.approx(7.851375)
    cheaper = [
        L
        for L in range(2, 12)
        if representation_cost(RIDGE, L).upper < representation_cost(AXES, L).lower
    ]
    assert cheaper == [7, 8, 9, 10, 11]
    assert theory.depth_threshold(Network([[0, 0]], [1], [1], 0), AXES_SUBSPACE) == 1


@pytest.mark.parametrize("sharp", [False, True])
@pytest.mark.parametrize(("r", "m"), [(1, 2), (1, 4), (2, 3), (3, 5)])
def test_theorem_1_the_costs_have_crossed_past_the_threshold(r, m, sharp):
    rng = np.random.default_rng(m)
    low, high = random_network(rng, 5, r), random_network(rng, 5, m)
    low = Network(low.W, low.b, 100 * low.a, 0)
    assert representation_cost(low, 2).lower > representation_cost(high, 2).upper
    subspace = ActiveSubspace.from_gaussian(high, np.zeros(5), np.eye(5))
    first = int(theory.depth_threshold(low, subspace, sharp=sharp)) + 1
    for L in (first, first + 1, 10 * first):
        assert representation_cost(low, L).upper < representation_cost(high, L).lower


def test_theorem_2_worked_examples():
    assert theory.decay_bound(3, 1, 1, 4) == pytest.approx(3 / np.sqrt(8))
    assert theory.decay_bound(3, 1, 1, 4, sharp=True) == pytest.approx(0.75)
    expected = 5 / np.sqrt(2) * (2 / 5) ** 2.5 * 1.5**3
    assert theory.decay_bound(5, 2, 3, 6, C=1.5) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.depth_threshold(AXES, AXES_SUBSPACE), "rank, 2, to be under high's, 2"),
        (lambda: theory.depth_threshold(RIDGE, AXES), "Expected an ActiveSubspace"),
        (lambda: theory.depth_threshold(Network([[1]], [0], [1], 0), AXES_SUBSPACE), "1 inputs"),
        (lambda: theory.rank_inequality(AXES, 1), "depth"),
        (lambda: theory.decay_bound(-1, 1, 1, 4), "shallow_cost"),
        (lambda: theory.decay_bound(1, 0, 1, 4), "s must be"),
        (lambda: theory.decay_bound(1, 1, -1, 4), "k must be"),
        (lambda: theory.decay_bound(1, 1, 1, 4, C=0.5), "C must be"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
