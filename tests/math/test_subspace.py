import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import ndtr

from fewdim import ActiveSubspace, Network, subspace_distance
from fewdim._math.gaussian import both_on

AXES = Network(np.eye(2), [0, 0], [1, 1], 0)


def multi_index(seed, d=6, r=2, units=9):
    """g, V and f(x) = g(V^T x), for a V that is not orthonormal."""
    rng = np.random.default_rng(seed)
    g = Network(rng.normal(size=(units, r)), rng.normal(size=units), rng.normal(size=units), 1)
    V = rng.normal(size=(d, r))
    return g, V, Network(g.W @ V.T, g.b, g.a, g.c)


def standard(network):
    d = network.W.shape[1]
    return ActiveSubspace.from_gaussian(network, np.zeros(d), np.eye(d))


@pytest.mark.parametrize("shape", [(30, 4), (3, 5), (30, 2, 4)])
def test_spectrum_is_that_of_the_uncentred_covariance(shape):
    G = np.random.default_rng(0).normal(1, 1, shape)
    rows = G.reshape(-1, shape[-1])
    subspace, C = ActiveSubspace.from_gradients(G), rows.T @ rows / len(G)
    basis, sigma = subspace.basis, subspace.singular_values
    assert_allclose(subspace.covariance, C)
    assert_allclose(basis.T @ C @ basis, np.diag(sigma**2), atol=1e-12)
    assert (np.diff(sigma) < 0).all()
    assert (basis.max(axis=0) == np.abs(basis).max(axis=0)).all()


def test_rank_and_mixed_variation():
    subspace = ActiveSubspace.from_gradients(2 * np.diag([9, 4, 1e-8, 1e-15]))
    assert [subspace.rank(0.5), subspace.rank(), subspace.rank(1e-10)] == [1, 2, 3]
    assert subspace.mixed_variation(2) == pytest.approx(np.hypot(9, 4))
    assert subspace.mixed_variation(0.5) == pytest.approx((3 + 2 + 1e-4) ** 2, rel=1e-12)
    flat = ActiveSubspace.from_gradients(np.zeros((3, 2)))
    assert (flat.rank(), flat.mixed_variation(1)) == (0, 0)


@pytest.mark.parametrize("seed", range(5))
def test_function_is_constant_along_the_null_space_only(seed):
    _, V, f = multi_index(seed)
    X = np.random.default_rng(seed).normal(size=(200, 6))
    for subspace in (ActiveSubspace.from_network(f, X), standard(f)):
        assert subspace.rank(1e-12) == 2
        assert subspace_distance(subspace.basis[:, :2], V) < 1e-12
        changes = np.array(
            [np.abs(f.predict(X + 10 * z) - f.predict(X)).max() for z in subspace.basis.T]
        )
        assert changes[:2].min() > 0.1
        assert changes[2:].max() < 1e-11


@pytest.mark.parametrize("seed", range(5))
def test_covariance_of_a_multi_index_model_is_its_links(seed):
    g, V, f = multi_index(seed)
    X = np.random.default_rng(seed).normal(size=(200, 6))
    sampled = ActiveSubspace.from_network(g, X @ V).covariance
    exact = ActiveSubspace.from_gaussian(g, np.zeros(2), V.T @ V).covariance
    assert_allclose(ActiveSubspace.from_network(f, X).covariance, V @ sampled @ V.T, atol=1e-11)
    assert_allclose(standard(f).covariance, V @ exact @ V.T, atol=1e-11)


def test_gaussian_worked_example():
    subspace = standard(AXES)
    assert_allclose(subspace.covariance, [[1 / 2, 1 / 4], [1 / 4, 1 / 2]])
    assert_allclose(subspace.singular_values, [np.sqrt(3) / 2, 1 / 2])
    assert subspace.mixed_variation(2) == pytest.approx(1)


@pytest.mark.parametrize("r", [-0.95, 0, 0.5])
@pytest.mark.parametrize("k", [-0.4, 0, 2])
@pytest.mark.parametrize("h", [-1.3, 0, 1e-200, 0.4])
def test_chance_of_both_on_matches_quadrature(h, k, r):
    z = np.sqrt(1 - r**2)
    integral = quad(lambda x: np.exp(-(x**2) / 2) * ndtr((k - r * x) / z), -12, h, epsabs=1e-14)[0]
    both = integral / np.sqrt(2 * np.pi)
    A = both_on(np.array([h, 3 * k]), np.array([[1, 0], [3 * r, 3 * z]]))
    assert_allclose(A, [[ndtr(h), both], [both, ndtr(k)]], atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_parallel_units_keep_all_their_digits(seed):
    rng = np.random.default_rng(seed)
    h, sizes = np.array([0.3, 0.3, -0.3, 0, 0, 1, -2]), rng.uniform(0.1, 9, 7)
    signs = np.array([1, 1, -1, 1, -1, -1, 1])
    A = both_on(h * sizes, np.outer(signs * sizes, rng.dirichlet(np.ones(5)) ** 0.5))
    F = ndtr(h)
    same = np.equal.outer(signs, signs)
    expected = np.where(same, np.minimum.outer(F, F), np.maximum(np.add.outer(F, F) - 1, 0))
    assert_allclose(A, expected, atol=1e-14)


@pytest.mark.parametrize("outputs", [(), (2,)])
@pytest.mark.parametrize("noise_rank", [1, 3])
def test_gaussian_matches_a_large_sample(outputs, noise_rank):
    rng = np.random.default_rng(0)
    net = Network(rng.normal(size=(6, 3)), rng.normal(size=6), rng.normal(size=(6, *outputs)), 0)
    mean, root = rng.normal(size=3), rng.normal(size=(noise_rank, 3))
    X = mean + rng.normal(size=(100_000, noise_rank)) @ root
    exact = ActiveSubspace.from_gaussian(net, mean, root.T @ root).covariance
    assert_allclose(ActiveSubspace.from_network(net, X).covariance, exact, atol=0.01 * exact.max())


@pytest.mark.parametrize(("centre", "on"), [(1, 1), (0, 0), (-1, 0)])
def test_unit_on_a_fixed_input_is_always_on_or_off(centre, on):
    C = ActiveSubspace.from_gaussian(AXES, [0, centre], np.diag([1, 0])).covariance
    assert_allclose(C, [[1 / 2, on / 2], [on / 2, on]], atol=1e-15)


def test_gaussian_does_not_depend_on_the_inputs_units():
    _, _, f = multi_index(0, d=3, r=3)
    scales, cov = np.array([1e-5, 1, 1e5]), np.eye(3) + 1
    rescaled = Network(f.W / scales, f.b, f.a, f.c)
    C = ActiveSubspace.from_gaussian(rescaled, scales, cov * np.outer(scales, scales)).covariance
    expected = ActiveSubspace.from_gaussian(f, np.ones(3), cov).covariance
    assert_allclose(C * np.outer(scales, scales), expected, rtol=1e-4)


def test_gaussian_sees_through_cancelling_units():
    linear = Network(np.vstack([np.eye(2), -np.eye(2)]), np.zeros(4), [1, 1, -1, -1], 0)
    assert_allclose(standard(linear).singular_values, [np.sqrt(2), 0], atol=1e-14)
    assert standard(Network(np.empty((0, 2)), [], [], 1)).rank() == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ActiveSubspace.from_gradients(np.ones(3)), "2 or 3 dimensions"),
        (lambda: ActiveSubspace.from_gradients(np.ones((0, 3))), "at least one gradient"),
        (lambda: standard(AXES).rank(-1), "tol"),
        (lambda: standard(AXES).mixed_variation(0), "must be positive"),
        (lambda: standard(Network([[1]], [0], [1], 0, softness=1)), "soft kinks"),
        (lambda: ActiveSubspace.from_gaussian(AXES, [0], np.eye(2)), "must have shapes"),
        (lambda: ActiveSubspace.from_gaussian(AXES, [0, 0], [[1, 2], [2, 1]]), "semi-definite"),
        (lambda: ActiveSubspace.from_gaussian(AXES, [0, 0], -np.eye(2)), "semi-definite"),
        (lambda: ActiveSubspace.from_gaussian(AXES, [0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
