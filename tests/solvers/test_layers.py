from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

from fewdim._solvers import moves
from fewdim._solvers.backprop import objective_and_gradient
from fewdim._solvers.layers import balanced
from fewdim._solvers.problem import Dataset, Hyperparameters, Sample
from fewdim._solvers.screening import screening_scores


@pytest.mark.parametrize("depth", [2, 3, 4, 9])
def test_collapsed_objective_equals_the_literal_one(problem, depth):
    layers, sample = problem(Hyperparameters(depth, 0.3, 0.0))
    linear = [layers.U, *[np.diag(layers.T)] * (depth - 3), layers.Q][: depth - 1]
    assert len(linear) == depth - 1
    hidden = reduce(lambda x, layer: x @ layer.T, reversed(linear), sample.X)
    F = np.maximum(hidden + layers.b, 0) @ layers.a + layers.c
    cost = (np.sum(layers.a**2) + sum(np.sum(layer**2) for layer in linear)) / depth
    literal = sample.normalized_weights @ np.square(F - sample.Y)[:, 0] + 0.3 * cost
    assert objective_and_gradient(layers, sample)[0] == pytest.approx(literal)


@pytest.mark.parametrize("depth", [2, 3, 4, 9])
def test_balanced_layers_cost_a_power_of_the_singular_values(problem, depth):
    layers, _ = problem(Hyperparameters(depth, 0.3, 0.5))
    powers = np.linalg.svd(layers.W, compute_uv=False) ** (2 / (depth - 1))
    cost = (np.sum(layers.a**2) + (depth - 1) * powers.sum()) / depth
    assert layers.penalty() == pytest.approx(0.3 * cost)


@pytest.mark.parametrize("softness", [0.0, 0.5])
@pytest.mark.parametrize(("depth", "gates"), [(2, 0), (2, 2), (4, 0), (4, 2)])
def test_balancing_keeps_the_function_and_never_raises_the_penalty(problem, depth, gates, softness):
    layers, sample = problem(Hyperparameters(depth, 0.3, softness, gates))
    again = balanced(layers.hyper, layers.V, layers.g, layers.b, layers.a, layers.c)
    other = layers.reparametrized(Hyperparameters(5, 0.1, softness, 1))
    for moved in (again, other):
        np.testing.assert_allclose(
            moved.network().predict(sample.X), layers.network().predict(sample.X)
        )
    assert again.penalty() <= layers.penalty() * (1 + 1e-12)


def test_a_constrained_rank_keeps_the_largest_singular_values(problem):
    layers, _ = problem(Hyperparameters(3, 0.3, 0.5))
    P, S, Rt = np.linalg.svd(layers.W, full_matrices=False)
    cut = layers.reparametrized(replace(layers.hyper, rank=2))
    np.testing.assert_allclose(cut.W, (P[:, :2] * S[:2]) @ Rt[:2], atol=1e-12)


def test_adding_units_and_dropping_dead_ones_keep_the_function(problem):
    layers, sample = problem(Hyperparameters(3, 0.3, 0.5, rank=2))
    grown = moves.with_new_units(layers, sample, 3, np.random.default_rng(0))
    pruned = moves.without_dead_units(grown)
    assert (len(grown.b), grown.rank, len(pruned.b)) == (8, 2, 5)
    for moved in (grown, pruned):
        np.testing.assert_allclose(
            moved.network().predict(sample.X), layers.network().predict(sample.X)
        )


def test_perturbing_revives_directions(problem):
    layers, sample = problem(Hyperparameters(3, 0.3, 0.5, rank=1))
    free = layers.reparametrized(replace(layers.hyper, rank=4))
    assert (free.rank, moves.perturb(free, sample, 0.1, np.random.default_rng(0)).rank) == (1, 4)


def test_screening_finds_a_pair_with_no_trend(problem):
    X = np.random.default_rng(0).uniform(-1, 1, (300, 30))
    Y = X[:, [7]] * np.cos(3 * X[:, [21]])
    dataset = Dataset(
        X, np.zeros(30), np.ones(30), Y, problem(Hyperparameters(2, 1, 1))[1].dataset.loss
    )
    found = np.argsort(-screening_scores(Sample(dataset, np.arange(300), np.ones(300))))[:2]
    assert set(found) == {7, 21}


@pytest.mark.parametrize("gates", [0, 2])
def test_a_new_direction_is_where_the_residual_bends(problem, gates):
    layers, sample = problem(Hyperparameters(3, 0.3, 0.5, gates, rank=1), n=4000, d=20)
    layers, before = (
        layers.reparametrized(replace(layers.hyper, rank=2)),
        layers.network().predict(sample.X),
    )
    hidden = np.linalg.svd(layers.W)[2][-1]
    sample = replace(
        sample, dataset=replace(sample.dataset, Y=before + np.square(sample.X @ hidden)[:, None])
    )
    grown = moves.with_new_direction(layers, sample, np.random.default_rng(0))
    assert abs(grown.W[-1] @ hidden) > 0.98 * np.linalg.norm(grown.W[-1])
    np.testing.assert_allclose(grown.network().predict(sample.X), before, atol=1e-9)
