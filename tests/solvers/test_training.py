from dataclasses import replace

import numpy as np
import pytest
import torch

from fewdim import datasets, subspace_distance
from fewdim._solvers.backprop import flattened, objective_and_gradient
from fewdim._solvers.config import SolverConfig
from fewdim._solvers.devices import Device, TorchDevice
from fewdim._solvers.first_order import lbfgs
from fewdim._solvers.gauss_newton import gauss_newton
from fewdim._solvers.losses import Deviance, Squared
from fewdim._solvers.moves import random_layers
from fewdim._solvers.problem import Dataset, Hyperparameters, Sample
from fewdim._solvers.train import Job, Stage, curvature_rows, train, train_together

CONFIG = SolverConfig()
EXACT_ROWS = CONFIG.max_train_rows


def planted_sample(n, d=8):
    teacher = datasets.planted(d, 1, link=lambda z: np.tanh(3 * z[:, 0]), random_state=0)
    X, y = teacher.sample(n, noise=0.05, random_state=0)
    dataset = Dataset(X, np.zeros(d), np.full(d, 3**0.5), y[:, None] / y.std(), Squared())
    return Sample(dataset, np.arange(n), np.ones(n)), teacher.basis


def steepness(layers, sample):
    return np.linalg.norm(flattened(objective_and_gradient(layers, sample)[1], np))


def first_direction(layers):
    return np.linalg.svd(layers.W)[2][0]


@pytest.mark.parametrize(("loss", "outputs"), [(Squared(), 1), (Squared(), 2), (Deviance(), 3)])
@pytest.mark.parametrize(("depth", "gates"), [(2, 0), (2, 2), (4, 0)])
def test_gauss_newton_nears_a_stationary_point(problem, depth, gates, loss, outputs):
    hyper, ratios = Hyperparameters(depth, 0.02, 1.0, gates), []
    for seed in range(3):
        layers, sample = problem(hyper, n=30, outputs=outputs, loss=loss, seed=seed)
        result = gauss_newton(layers, sample, 500, tolerance=1e-10)
        assert result.objective == pytest.approx(objective_and_gradient(result.layers, sample)[0])
        ratios.append(steepness(result.layers, sample) / steepness(layers, sample))
    assert np.median(ratios) < 0.02


@pytest.mark.parametrize(("solver", "gradient_weight"), [(gauss_newton, 0), (lbfgs, 0.5)])
def test_a_solver_says_why_it_stopped(problem, solver, gradient_weight):
    layers, sample = problem(Hyperparameters(3, 0.02, 1.0, gradient_weight=gradient_weight), n=30)
    assert solver(layers, sample, 1).reason == "out of steps"
    assert solver(layers, sample, 5000).reason != "out of steps"


@pytest.mark.parametrize(("solver", "gradient_weight"), [(gauss_newton, 0), (lbfgs, 0.5)])
def test_a_solver_with_steps_to_spare_mostly_converges(problem, solver, gradient_weight):
    hyper = Hyperparameters(3, 0.02, 1.0, gradient_weight=gradient_weight)
    reasons = [solver(*problem(hyper, n=30, seed=seed), 5000).reason for seed in range(5)]
    assert reasons.count("converged") >= 3


def test_gauss_newton_stalls_where_only_round_off_is_left(problem):
    layers, sample = problem(Hyperparameters(2, 100.0, 1.0), n=30)
    assert gauss_newton(layers, sample, 5000, tolerance=0).reason == "stalled"


def test_adam_takes_all_its_steps():
    assert {result.reason for result in train_together(mixed_jobs(), Device())} == {"out of steps"}


@pytest.mark.parametrize("gates", [0, 2])
def test_curvature_from_a_few_rows_leads_to_the_same_minimum(gates):
    (sample, _), hyper, gaps = planted_sample(3000), Hyperparameters(3, 3e-3, 1.0, gates), []
    for seed in range(5):
        start = random_layers(hyper, sample, 8, np.random.default_rng(seed))
        exact, sketched = gauss_newton(start, sample, 60), gauss_newton(start, sample, 60, 800)
        gaps.append(abs(sketched.objective / exact.objective - 1))
    assert np.median(gaps) < 0.02


def test_lbfgs_nears_a_stationary_point_of_values_and_slopes(problem):
    hyper, ratios = Hyperparameters(3, 0.05, 1.0, gradient_weight=0.5), []
    for seed in range(5):
        layers, sample = problem(hyper, n=30, seed=seed)
        trained = lbfgs(layers, sample, 2000).layers
        ratios.append(steepness(trained, sample) / steepness(layers, sample))
    assert np.median(ratios) < 0.02


def test_adam_nears_the_gauss_newton_minimum():
    sample, basis = planted_sample(2000)
    stage = Stage(Hyperparameters(3, 3e-3, 1.0), 8, 30)
    jobs = [Job(stage, None, sample, (seed,), CONFIG) for seed in range(5)]
    gaps, distances = [], []
    for job, result in zip(jobs, train_together(jobs, Device()), strict=True):
        objective = objective_and_gradient(result.layers, sample)[0]
        gaps.append(abs(objective / train(job).objective - 1))
        distances.append(subspace_distance(first_direction(result.layers), basis))
    assert np.median(gaps) < 0.1
    assert np.median(distances) < 0.02


def test_the_solver_is_chosen_by_size(problem):
    narrow, _ = problem(Hyperparameters(3, 0.1, 1.0, rank=2), d=50, K=24)
    full, _ = problem(Hyperparameters(2, 0.1, 1.0), d=50, K=64)
    assert curvature_rows(full, 200, EXACT_ROWS) == curvature_rows(narrow, 200, EXACT_ROWS) == 200
    assert 1000 < curvature_rows(narrow, 10**6, EXACT_ROWS) < 10**6
    assert curvature_rows(full, 10**6, EXACT_ROWS) == 0


def mixed_jobs():
    """Folds of two sizes, with every kind of layer, and networks of two widths."""
    sample, _ = planted_sample(400)
    G = np.random.default_rng(0).normal(size=(400, 1, 8))
    sample = replace(sample, dataset=replace(sample.dataset, G=G))
    settings = [
        Hyperparameters(2, 1e-2, 1.0),
        Hyperparameters(2, 1e-2, 0.3, gates=2),
        Hyperparameters(3, 1e-2, 1.0, rank=2),
        Hyperparameters(5, 3e-3, 1.0, gates=1, gradient_weight=0.01),
    ]
    return [
        Job(Stage(hyper, 6 + fold, 1), None, sample.subsample(300 + 50 * fold), (k, fold), CONFIG)
        for k, hyper in enumerate(settings)
        for fold in range(2)
    ]


no_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("name", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, no_gpu])])
def test_one_pytorch_batch_equals_numpy_one_network_at_a_time(name):
    jobs = mixed_jobs()
    for job, together in zip(jobs, train_together(jobs, TorchDevice(name)), strict=True):
        alone = train_together([job], Device())[0]
        np.testing.assert_allclose(
            together.layers.network().predict(job.sample.X),
            alone.layers.network().predict(job.sample.X),
            atol=2e-3,
        )
