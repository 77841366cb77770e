"""L-BFGS on the literal layers, for small tables with gradients.

There each row brings d more residuals, too many for Gauss-Newton, while the whole sample is still
one cheap batch.
"""

import numpy as np
from scipy.optimize import minimize

from fewdim._math.arrays import Array
from fewdim._solvers.backprop import (
    Weights,
    as_batch,
    flattened,
    loss_gradient,
    packed,
    penalty_gradient,
    shaped,
    unpacked,
)
from fewdim._solvers.layers import Layers
from fewdim._solvers.problem import Sample
from fewdim._solvers.result import SolverResult, StopReason
from fewdim._solvers.stopping import check_stop

# The run ends once a step gains under this fraction of the objective at the start.
TOLERANCE = 1e-6
# By scipy's status code. Any other code means that the line search failed.
REASONS: dict[int, StopReason] = {0: "converged", 1: "out of steps"}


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
