import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.testing import assert_close

from fewdim import ActiveSubspace, Network, representation_cost
from fewdim.theory import balanced_factors, layer_cost
from fewdim.torch import LinearStack, ReLUNetwork, active_subspace, parameter_groups

X = np.random.default_rng(0).normal(size=(50, 4))


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def values(module):
    return module(torch.tensor(X)).detach().numpy()


@pytest.mark.parametrize("depth", [2, 3, 6])
def test_network_is_equation_2_and_its_cost_equation_3(depth):
    module = ReLUNetwork(4, 7, depth, dtype=torch.float64)
    layers = [W.detach().numpy() for W in module.stack.factors]
    b, (a,), (c,) = (p.detach().numpy() for p in (module.stack.bias, *module.head.parameters()))
    assert [W.shape for W in layers] == [(7, 4), *[(7, 7)] * (depth - 2)]
    z = X
    for W in layers:
        z = z @ W.T
    assert_allclose(values(module), np.maximum(z + b, 0) @ a + c, strict=True)
    assert_allclose(module.to_network().predict(X), values(module), strict=True)
    assert module.cost().item() == pytest.approx(layer_cost(layers, a))
    assert module.cost().item() > representation_cost(module.to_network(), depth).upper


@pytest.mark.parametrize("depth", [2, 5])
@pytest.mark.parametrize("outputs", [(), (1,), (3,)])
@pytest.mark.parametrize(("units", "rank"), [(6, 2), (6, 0), (0, 0)])
def test_round_trip_through_balanced_layers(units, rank, outputs, depth):
    rng = np.random.default_rng(0)
    W = rng.normal(size=(units, rank)) @ rng.normal(size=(rank, 4))
    net = Network(W, *(rng.normal(size=s) for s in [units, (units, *outputs), outputs]))
    module = ReLUNetwork.from_network(net, depth, dtype=torch.float64)
    assert_allclose(values(module), net.predict(X), strict=True)
    assert_allclose(module.to_network().predict(X), net.predict(X), strict=True)
    assert module.cost().item() == pytest.approx(layer_cost(balanced_factors(W, depth), net.a))
    assert all(p.requires_grad for p in module.parameters())


def test_converted_network_does_not_follow_further_training():
    module = ReLUNetwork(4, 3, 2, dtype=torch.float64)
    net, before = module.to_network(), values(module)
    nn.init.zeros_(module.stack.factors[0])
    assert_allclose(net.predict(X), before)


def test_decay_of_the_groups_is_the_cost_with_eta_equal_to_lambda_l_over_2():
    decay, depth, x = 0.1, 4, torch.tensor(X)

    def trained(make_parameters, eta):
        torch.manual_seed(1)
        module = ReLUNetwork(4, 5, depth, dtype=torch.float64)
        optimiser = torch.optim.Adam(make_parameters(module), lr=0.01)
        for _ in range(20):
            optimiser.zero_grad()
            ((module(x) - x[:, 0].abs()).square().mean() + eta * module.cost()).backward()
            optimiser.step()
        return module.state_dict()

    decayed = trained(lambda module: parameter_groups(module, decay), 0)
    assert_close(decayed, trained(nn.Module.parameters, decay * depth / 2), rtol=0, atol=1e-12)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("n_layers", [1, 3])
@pytest.mark.parametrize("batch", [(), (2,), (30,), (3, 5), (0,)])
def test_stack_equals_its_collapsed_layer(batch, n_layers, bias):
    stack, x = LinearStack(4, 6, bias, n_layers=n_layers, width=2), torch.randn(*batch, 4)
    state = torch.get_rng_state()
    layer = stack.collapse()
    assert type(layer) is nn.Linear and (layer.bias is not None) == bias
    assert torch.equal(state, torch.get_rng_state())
    assert torch.linalg.matrix_rank(layer.weight) == (4 if n_layers == 1 else 2)
    assert_close(stack(x), layer(x))
    assert not {p.data_ptr() for p in layer.parameters()} & {
        p.data_ptr() for p in stack.parameters()
    }


def test_stack_in_another_model_learns_one_direction():
    x = torch.randn(200, 6)
    y = torch.tanh(x[:, :1] - x[:, 1:2])
    model = nn.Sequential(LinearStack(6, 16), nn.Tanh(), nn.Linear(16, 1))
    assert active_subspace(model, x).rank(1e-2) > 1
    optimiser = torch.optim.Adam(parameter_groups(model, 1e-2), lr=1e-2)
    for _ in range(400):
        optimiser.zero_grad()
        nn.functional.mse_loss(model(x), y).backward()
        optimiser.step()
    model[0] = model[0].collapse()
    subspace = active_subspace(model, x)
    assert torch.linalg.matrix_rank(model[0].weight, rtol=1e-2) == subspace.rank(1e-2) == 1
    assert_allclose(np.abs(subspace.basis[:, 0]), [0.5**0.5] * 2 + [0] * 4, atol=0.02)


@pytest.mark.parametrize("batch_size", [1, 7, 1000])
def test_autograd_agrees_with_the_networks_own_gradient(batch_size):
    module = ReLUNetwork(4, 9, 3, dtype=torch.float64)
    expected = ActiveSubspace.from_network(module.to_network(), X)
    found = active_subspace(module, X[::-1], batch_size=batch_size)
    assert_allclose(found.singular_values, expected.singular_values)
    assert_allclose(found.basis, expected.basis, atol=1e-9)


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_module_is_evaluated_and_left_as_it_was(context):
    head = nn.Linear(4, 1)
    model = nn.Sequential(
        nn.ReLU(inplace=True), nn.Flatten(), nn.Dropout(), nn.BatchNorm1d(4), head
    )
    head.eval()
    with context():
        images = torch.tensor(X).reshape(50, 2, 2)
        found = active_subspace(model, images)
    G = (X > 0) * head.weight.detach().numpy()
    assert_allclose(found.covariance, G.T @ G / 50, rtol=1e-4)
    assert_allclose(images.reshape(50, 4), X)
    assert model.training and model[2].training and not head.training
    assert head.weight.grad is None and model[3].num_batches_tracked == 0


def test_module_without_parameters():
    assert active_subspace(nn.AvgPool1d(4), X).singular_values[0] == pytest.approx(0.5)


class Detached(nn.Module):
    def forward(self, x):
        return x.detach().sum(dim=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ReLUNetwork(4, 5, 1), "depth"),
        (lambda: ReLUNetwork(4, 0), "width"),
        (lambda: LinearStack(4, 5, n_layers=0), "n_layers"),
        (lambda: parameter_groups(nn.Linear(2, 2), -1), "weight_decay"),
        (lambda: ReLUNetwork.from_network(Network([[1]], [0], [1], 0, softness=1)), "soft kinks"),
        (lambda: active_subspace(nn.Linear(4, 2), X), "one number for each row"),
        (lambda: active_subspace(nn.Linear(4, 1), X[0]), "X must have shape"),
        (lambda: active_subspace(nn.Linear(4, 1), X * np.nan), "NaN"),
        (lambda: active_subspace(nn.Linear(4, 1), X, batch_size=0), "batch_size"),
        (lambda: active_subspace(Detached(), X), "cut off from autograd"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_without_pytorch_the_import_says_what_to_install():
    code = "import sys; sys.modules['torch'] = None; import fewdim.theory, fewdim.torch"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install "fewdim[torch]"' in result.stderr.splitlines()[-1]


def test_a_recurrent_module_runs_without_cudnn():
    seen = []

    class Recurrent(nn.LSTM):
        def forward(self, x):
            seen.append((self.training, torch.backends.cudnn.enabled))
            return super().forward(x[..., None])[0][:, -1]

    active_subspace(Recurrent(1, 1, batch_first=True), X)
    assert seen == [(False, False)]
    assert torch.backends.cudnn.enabled
