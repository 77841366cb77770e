"""The published training recipe, step for step, with checkpoints.

Four things make it faster and leave its mathematics alone: the layers are multiplied from the input
side, their gradients reuse one buffer each, Adam is fused, and denormals are flushed to zero.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fewdim._data.writing import replacing
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._poster.samples import WEIGHT_DECAY
from fewdim.torch import ReLUNetwork, parameter_groups  # first: it says how to install PyTorch

# isort: split
import torch

# An interruption loses at most this much work, and saving takes under 1% of the time.
SECONDS_BETWEEN_CHECKPOINTS = 20.0


@dataclass(frozen=True)
class Recipe:
    """The authors' settings. `phases` holds (epochs, learning rate, weight decay)."""

    width: int = 1000
    batch_size: int = 64
    phases: tuple[tuple[int, float, float], ...] = (
        (30_000, 1e-4, WEIGHT_DECAY),
        (2, 1e-5, WEIGHT_DECAY),
        (98, 1e-5, 0.0),
    )
    seed: int = 0

    def schedule(self) -> list[tuple[float, float]]:
        """The learning rate and weight decay of each epoch."""
        return [(rate, decay) for epochs, rate, decay in self.phases for _ in range(epochs)]


def train(
    X: Array,
    y: Array,
    depth: int,
    recipe: Recipe,
    checkpoint: Path,
    on_epoch: Callable[[int], None],
) -> Network:
    """Train in float32, on a GPU if there is one, going on from `checkpoint` if it exists.

    A resumed run takes the same steps as an unbroken one. The checkpoint of a finished run stays,
    so asking again costs nothing. `on_epoch` is told how many epochs are done.
    """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with _denormals_flushed():
        # The start and the shuffles are drawn on the CPU, so they are the same on every device.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.seed)
            model = ReLUNetwork(X.shape[1], recipe.width, depth, dtype=torch.float32).to(device)
            shuffler = torch.Generator().set_state(torch.get_rng_state())
        optimiser = torch.optim.Adam(parameter_groups(model, 0.0), fused=True)
        run = _Run(recipe, model, optimiser, shuffler)
        if checkpoint.exists():
            run.load(checkpoint)
        on_epoch(run.epoch)

        inputs, targets = (torch.tensor(v, dtype=torch.float32, device=device) for v in (X, y))
        weights, biases = optimiser.param_groups
        saved = time.monotonic()
        for rate, decay in recipe.schedule()[run.epoch :]:
            weights["lr"], biases["lr"], weights["weight_decay"] = rate, rate, decay
            order = torch.randperm(len(X), generator=shuffler).to(device)
            for batch in order.split(recipe.batch_size):  # type: ignore[no-untyped-call]
                _set_gradients(model, inputs[batch], targets[batch])
                optimiser.step()
            run.epoch += 1
            if time.monotonic() - saved >= SECONDS_BETWEEN_CHECKPOINTS:
                run.save(checkpoint)
                saved = time.monotonic()
            on_epoch(run.epoch)
        run.save(checkpoint)
    return model.to_network()


@torch.no_grad()
def _set_gradients(model: ReLUNetwork, X: torch.Tensor, y: torch.Tensor) -> None:
    """Store the gradient of the batch's mean squared error in each parameter's ``grad``.

    With ``P_i = (W_i ... W_1)^T`` and G the gradient in the last of them, both of shape (d, K),
    the last layer's gradient is ``G^T P_{i-1}``, and ``G W_i`` takes G's place for the one before.
    Autograd would allocate each (K, K) gradient afresh, which doubles the time of a step.
    """
    for parameter in model.parameters():
        if parameter.grad is None:
            parameter.grad = torch.empty_like(parameter)
    first, *others = model.stack.factors
    b, a, c = model.stack.bias, model.head.weight, model.head.bias
    assert b is not None
    products = [first.T]
    for W in others:
        products.append(products[-1] @ W.T)

    units = torch.addmm(b, X, products.pop()).relu_()
    d_values = (torch.addmm(c, units, a.T) - y[:, None]) * (2 / len(X))
    d_units = torch.ops.aten.threshold_backward(d_values * a, units, 0)  # zero where a unit is off
    torch.sum(d_values, dim=0, out=c.grad)
    torch.mm(d_values.T, units, out=a.grad)
    torch.sum(d_units, dim=0, out=b.grad)
    G = X.T @ d_units
    for W in reversed(others):
        torch.mm(G.T, products.pop(), out=W.grad)
        G = G @ W
    first.grad.copy_(G.T)


@dataclass
class _Run:
    """Everything that the next step depends on."""

    recipe: Recipe
    model: ReLUNetwork
    optimiser: torch.optim.Adam
    shuffler: torch.Generator
    epoch: int = 0

    def save(self, path: Path) -> None:
        state = {
            "recipe": asdict(self.recipe),
            "model": self.model.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "shuffler": self.shuffler.get_state(),
            "epoch": self.epoch,
        }
        with replacing(path) as file:  # an interruption must not spoil the last one
            torch.save(state, file)

    def load(self, path: Path) -> None:
        refusal = f"{path} is not a checkpoint of this run. Delete it to start the run again."
        try:
            state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
            self.model.load_state_dict(state["model"])
            self.optimiser.load_state_dict(state["optimiser"])
            self.shuffler.set_state(state["shuffler"])
            self.epoch, recipe = state["epoch"], state["recipe"]
        except Exception as error:  # PyTorch raises many kinds for a damaged file
            raise ValueError(refusal) from error
        if recipe != asdict(self.recipe):
            raise ValueError(refusal)


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Decay takes unused weights under 1e-38, where a CPU's arithmetic is many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
