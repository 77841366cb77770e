from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from fewdim._poster import exact
from fewdim._poster.exact import Recipe, train
from fewdim._poster.samples import draw_sample
from fewdim.torch import ReLUNetwork

SAMPLE = draw_sample(2, 128)
X, y = SAMPLE.X_train, SAMPLE.y_train
# Rates and decay are large, so that a slip in any phase shows within a few steps.
SHORT = Recipe(width=30, phases=((4, 1e-2, 1.0), (2, 3e-3, 1.0), (3, 3e-3, 0.0)))


def ignore(epoch):
    pass


def literal(depth, recipe):
    """The recipe as anyone would first write it."""
    torch.manual_seed(recipe.seed)
    sizes = [X.shape[1], *[recipe.width] * (depth - 1)]
    layers = [nn.Linear(m, n, bias=i == depth - 2) for i, (m, n) in enumerate(pairwise(sizes))]
    layers.append(nn.Linear(recipe.width, 1))
    model = nn.Sequential(*layers[:-1], nn.ReLU(), layers[-1], nn.Flatten(0))
    weights, biases = [layer.weight for layer in layers], [layer.bias for layer in layers[-2:]]
    optimiser = torch.optim.Adam([{"params": weights}, {"params": biases}])
    inputs, targets = torch.tensor(X).float(), torch.tensor(y).float()
    for epochs, rate, decay in recipe.phases:
        optimiser.param_groups[0].update(lr=rate, weight_decay=decay)
        optimiser.param_groups[1].update(lr=rate)
        for _ in range(epochs):
            for batch in torch.randperm(len(X)).split(64):
                optimiser.zero_grad()
                (model(inputs[batch]) - targets[batch]).square().mean().backward()
                optimiser.step()
    return model(inputs).detach().numpy()


def test_default_recipe_is_the_published_one():
    schedule = Recipe().schedule()
    assert (Recipe().width, Recipe().batch_size) == (1000, 64)
    assert schedule == [(1e-4, 1e-3)] * 30_000 + [(1e-5, 1e-3)] * 2 + [(1e-5, 0)] * 98


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_gradients_are_autograds(depth):
    torch.manual_seed(0)
    model = ReLUNetwork(20, 30, depth, dtype=torch.float64)
    inputs, targets = torch.tensor(X), torch.tensor(y)
    expected = torch.autograd.grad((model(inputs) - targets).square().mean(), [*model.parameters()])
    exact._set_gradients(model, inputs[:5], targets[:5])  # leaves the buffers dirty
    exact._set_gradients(model, inputs, targets)
    torch.testing.assert_close([p.grad for p in model.parameters()], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("depth", [2, 4])
def test_fast_steps_are_the_literal_ones(depth, tmp_path):
    network = train(X, y, depth, SHORT, tmp_path / "run.pt", ignore)
    assert_allclose(network.predict(X), literal(depth, SHORT), atol=1e-3)


@pytest.mark.parametrize("stop", [2, 7])
def test_resumed_run_takes_the_same_steps(stop, tmp_path, monkeypatch):
    def interrupt(epoch):
        if epoch == stop:
            raise KeyboardInterrupt

    unbroken = train(X, y, 4, SHORT, tmp_path / "unbroken.pt", ignore)
    monkeypatch.setattr(exact, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(X, y, 4, SHORT, tmp_path / "run.pt", interrupt)
    assert np.float32(1e-38) / np.float32(4) > 0, "denormals are still being flushed"
    for epochs in (range(stop, 10), [9]):  # the rest of the run, then nothing left to do
        seen = []
        resumed = train(X, y, 4, SHORT, tmp_path / "run.pt", seen.append)
        assert seen == list(epochs)
        assert_array_equal(resumed.predict(X), unbroken.predict(X))


def test_foreign_or_damaged_checkpoint_is_refused(tmp_path):
    path = tmp_path / "run.pt"
    train(X, y, 2, SHORT, path, ignore)
    with pytest.raises(ValueError, match="not a checkpoint of this run"):
        train(X, y, 2, replace(SHORT, seed=1), path, ignore)
    with pytest.raises(ValueError, match="not a checkpoint of this run"):
        train(X, y, 4, SHORT, path, ignore)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="not a checkpoint of this run"):
        train(X, y, 2, SHORT, path, ignore)
