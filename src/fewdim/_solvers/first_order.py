"""Adam and L-BFGS on the literal layers, for problems that are too large for Gauss-Newton.

A step of mini-batch Adam costs the same for any number of rows. A batch of networks, each with its
own sample and hyperparameters, takes its steps together, in numpy or on a PyTorch device.

L-BFGS is for small tables with gradients. There each row brings d more residuals, while the whole
sample is still one cheap batch.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize

from fewdim._math.arrays import Array
from fewdim._solvers.backprop import (
    Batch,
    Weights,
    as_batch,
    flattened,
    loss_gradient,
    packed,
    penalty_gradient,
    shaped,
    unpacked,
)
from fewdim._solvers.devices import Device
from fewdim._solvers.layers import Layers, SolverResult, StopReason
from fewdim._solvers.problem import Sample
from fewdim._solvers.stopping import check_stop

BATCH = 256
RATE = 2e-2
# Up to this many inputs the first layer takes the full rate. Adam moves each of its d weights by
# the rate, so beyond that the rate falls with sqrt(d) to keep the change in an index the same.
FULL_RATE_INPUTS = 50
# The rate rises over this fraction of the steps, so that a warm start is not thrown away.
WARM_UP = 0.05
MOMENTUM, SQUARE_MOMENTUM, EPSILON = 0.9, 0.99, 1e-8
# Decay drives dead weights to denormal numbers, which are slow. They are zeroed at this size.
FLUSH, FLUSH_EVERY = 1e-12, 16

# L-BFGS ends once a step gains under this fraction of the objective at the start.
TOLERANCE = 1e-6
# By scipy's status code. Any other code means that the line search failed.
REASONS: dict[int, StopReason] = {0: "converged", 1: "out of steps"}


def adam(
    batch: list[Layers],
    samples: list[Sample],
    rngs: list[np.random.Generator],
    steps: int,
    device: Device,
) -> list[SolverResult]:
    """Train layers that are all deep or all not, on samples of one dataset.

    The rate is annealed to zero. Each network's result does not depend on the others in its batch.
    """
    xp, loss = device.xp, samples[0].dataset.loss
    weights, constants = packed(batch, device.put)
    flat = flattened(weights, xp)
    weights = shaped(flat, weights)
    ones = Weights(*(xp.ones_like(part) for part in weights))
    decays = flattened(penalty_gradient(ones, constants), xp)
    first = ones.Q if constants.deep else ones.U
    first *= min(1, math.sqrt(FULL_RATE_INPUTS / first.shape[-1]))
    rates = flattened(ones, xp)

    mean, square = xp.zeros_like(flat), xp.zeros_like(flat)
    with_gradients = any(layers.hyper.gradient_weight for layers in batch)
    for step, rows in enumerate(_batches(samples, rngs, steps, with_gradients, device), 1):
        check_stop()
        gradient = (
            flattened(loss_gradient(weights, constants, rows, loss, xp)[2], xp) + decays * flat
        )
        mean += (1 - MOMENTUM) * (gradient - mean)
        square += (1 - SQUARE_MOMENTUM) * (gradient * gradient - square)
        done = step / (steps + 1)
        size = RATE * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        size *= math.sqrt(1 - SQUARE_MOMENTUM**step) / (1 - MOMENTUM**step)
        flat -= size * rates * mean / (xp.sqrt(square) + EPSILON)
        if step % FLUSH_EVERY == 0:
            flat *= abs(flat) > FLUSH
            mean *= abs(mean) > FLUSH
            square += FLUSH**2
    trained = unpacked(Weights(*map(device.get, weights)), batch)
    return [SolverResult(layers, "out of steps") for layers in trained]


def _batches(
    samples: list[Sample],
    rngs: list[np.random.Generator],
    steps: int,
    with_gradients: bool,
    device: Device,
) -> Iterator[Batch]:
    """Each step's rows: all those of a small sample, or BATCH of a large one, epoch by epoch."""
    dataset, size = samples[0].dataset, min(BATCH, max(map(len, samples)))
    rows = np.zeros((steps, len(samples), size), dtype=np.intp)
    normalized_weights = np.zeros((*rows.shape, 1), dtype=np.float32)
    for k, (sample, rng) in enumerate(zip(samples, rngs, strict=True)):
        n, taken = len(sample), min(size, len(sample))
        epochs = [rng.permutation(n) for _ in range(math.ceil(steps * taken / n))]
        picks = np.concatenate(epochs)[: steps * taken].reshape(steps, taken)
        rows[:, k, :taken] = sample.rows[picks]
        normalized_weights[:, k, :taken, 0] = sample.normalized_weights[picks] * (n / taken)
    slopes = []
    if with_gradients and dataset.G is not None:
        slopes = [device.put(np.nan_to_num(dataset.G)), device.put(np.isfinite(dataset.G))]
    for drawn, weights in zip(device.put_rows(rows), device.put(normalized_weights), strict=True):
        batch = Batch(*device.draw(dataset, drawn), weights, *(part[drawn] for part in slopes))
        yield batch._replace(outlier=dataset.gradient_outlier_scale) if slopes else batch


def lbfgs(layers: Layers, sample: Sample, steps: int) -> SolverResult:
    """Lower the objective, with its term for the gradients, in at most `steps` steps."""
    dataset, (like, constants) = sample.dataset, packed([layers], np.asarray)
    rows = as_batch(sample, slice(None), with_gradients=True)
    decays = flattened(penalty_gradient(Weights(*map(np.ones_like, like)), constants), np)

    def objective(flat: Array) -> tuple[float, Array]:
        check_stop()
        F, gradient_loss, parts = loss_gradient(
            shaped(flat, like), constants, rows, dataset.loss, np
        )
        pull = decays * flat
        value = (
            sample.normalized_weights @ dataset.loss.value(F[0], sample.Y)
            + gradient_loss
            + pull @ flat
        )
        return float(value), 2 * (flattened(parts, np) + pull)

    start = flattened(like, np)
    options = {"maxiter": steps, "ftol": TOLERANCE * min(objective(start)[0], 1), "gtol": 0}
    end = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    trained = unpacked(shaped(end.x, like), [layers])[0]
    return SolverResult(trained, REASONS.get(end.status, "stalled"), float(end.fun))
