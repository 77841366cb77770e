"""Every hand-written derivative against finite differences."""

import numpy as np
import pytest

from fewdim._solvers.backprop import (
    Weights,
    flattened,
    objective_and_gradient,
    packed,
    shaped,
)
from fewdim._solvers.jacobian import Jacobian
from fewdim._solvers.layers import Layers, units
from fewdim._solvers.losses import Deviance, Squared
from fewdim._solvers.problem import Hyperparameters

STEP = 1e-6
SHAPES = [(2, 0), (2, 2), (3, 0), (4, 1), (6, 2)]
LOSSES = [(Squared(), 1), (Squared(), 3), (Deviance(), 1), (Deviance(), 3)]


def plain_objective(layers, sample):
    network, dataset = layers.network(), sample.dataset
    slopes = np.nansum(np.square(network.gradient(sample.X) - dataset.G), axis=(1, 2))
    slopes = dataset.gradient_outlier_scale * np.log1p(slopes / dataset.gradient_outlier_scale)
    losses = dataset.loss.value(network.predict(sample.X), sample.Y)
    return (
        sample.normalized_weights @ (losses + layers.hyper.gradient_weight * slopes)
        + layers.penalty()
    )


@pytest.mark.parametrize(("loss", "outputs"), LOSSES)
def test_residual_and_curvature_are_half_the_derivatives(problem, loss, outputs):
    Y = problem(Hyperparameters(2, 0.1, 1.0), outputs=outputs, loss=loss)[1].Y
    F = np.random.default_rng(1).normal(size=Y.shape)
    for o, step in enumerate(1e-4 * np.eye(outputs)):
        up, middle, down = (loss.value(F + k * step, Y) for k in (1, 0, -1))
        np.testing.assert_allclose(-2 * loss.residual(F, Y)[:, o], (up - down) / 2e-4, atol=1e-6)
        bend = (up - 2 * middle + down) / 1e-8
        np.testing.assert_allclose(2 * loss.curvature(F, Y)[:, o], bend, atol=1e-5)


@pytest.mark.parametrize("gradient_weight", [0, 0.7])
@pytest.mark.parametrize(("loss", "outputs"), LOSSES)
@pytest.mark.parametrize(("depth", "gates"), SHAPES)
def test_backpropagation(problem, depth, gates, loss, outputs, gradient_weight):
    hyper = Hyperparameters(depth, 0.1, 0.4, gates, gradient_weight=gradient_weight)
    layers, sample = problem(hyper, outputs=outputs, loss=loss)
    like = packed([layers], np.asarray)[0]
    flat = flattened(like, np)

    def at(vector):
        parts = zip(shaped(vector, like), Weights._fields, strict=True)
        moved = Layers(hyper, *(p.reshape(getattr(layers, name).shape) for p, name in parts))
        return plain_objective(moved, sample)

    value, half = objective_and_gradient(layers, sample)
    numeric = [(at(flat + h) - at(flat - h)) / (2 * STEP) for h in STEP * np.eye(len(flat))]
    assert value == pytest.approx(plain_objective(layers, sample))
    np.testing.assert_allclose(2 * flattened(half, np), numeric, atol=1e-6)


def jacobian_of(layers, sample):
    H, root = units(sample.X @ layers.W.T + layers.b, layers.hyper.softness)
    scale = np.random.default_rng(2).uniform(0.5, 1, sample.Y.shape)
    jacobian = Jacobian(layers, sample.X, H, H / root, scale)
    return jacobian, np.array([jacobian.times(e) for e in np.eye(len(jacobian.decayed))]).T, scale


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(("depth", "gates"), SHAPES)
def test_jacobian(problem, depth, gates, outputs):
    layers, sample = problem(Hyperparameters(depth, 0.1, 0.4, gates), outputs=outputs)
    jacobian, J, scale = jacobian_of(layers, sample)

    def at(step):
        return (scale * jacobian.moved(step).network().predict(sample.X)).ravel()

    numeric = np.array([(at(h) - at(-h)) / (2 * STEP) for h in STEP * np.eye(J.shape[1])]).T
    np.testing.assert_allclose(J, numeric, atol=1e-6)
    np.testing.assert_allclose(jacobian.transposed_times(J[:, 0]), J.T @ J[:, 0])


@pytest.mark.parametrize("n", [12, 150], ids=["by rows", "by weights"])
@pytest.mark.parametrize(
    ("ridge", "tolerance"), [(1e-4, 1e-6), (1.0, 1e-3)], ids=["double", "single"]
)
@pytest.mark.parametrize(("depth", "gates"), SHAPES)
def test_ridge_solver_equals_the_explicit_one(problem, depth, gates, ridge, tolerance, n):
    jacobian, J, _ = jacobian_of(*problem(Hyperparameters(depth, 0.1, 0.4, gates), n=n))
    r = np.random.default_rng(3).normal(size=n)
    expected = np.linalg.solve(J.T @ J + ridge * np.eye(J.shape[1]), J.T @ r)
    found = jacobian.ridge_solver(ridge)(r, ridge)
    assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)
