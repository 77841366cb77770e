"""The runs that a search makes before it has a model."""

import numpy as np

from fewdim._math.arrays import Array
from fewdim._space.domain import Domain

# A plan takes this share of the budget. It takes up to half to have a run for each slope.
USUAL_SHARE, LARGEST_SHARE = 0.2, 0.5
# With many inputs a cube is all corners, so the plan shrinks to the diagonal of this many inputs.
FULL_SIZE_INPUTS = 4


def plan_size(domain: Domain, budget: int | None) -> int:
    """Between one and two runs for each coefficient of a linear model, if the budget allows."""
    linear = 1 + int(np.where(domain.unordered, domain.levels - 1, 1).sum())
    if budget is None:
        return 2 * linear
    usual = np.clip(USUAL_SHARE * budget, linear, 2 * linear)
    return max(2, int(min(usual, LARGEST_SHARE * budget)))


def first_plan(domain: Domain, size: int, seed: int) -> Array:
    """The centre of the space, and a space-filling plan around it."""
    # The stream differs from that of `Space.sample`, whose runs may already be in the table.
    U = domain.sample(size - 1, np.random.default_rng([seed, 1]))
    centre = domain.repair(np.full((1, domain.dimension), 0.5))
    shrink = min(1, np.sqrt(FULL_SIZE_INPUTS / domain.dimension))
    around = np.where(domain.unordered, U, centre + shrink * (U - centre))
    return domain.repair(np.vstack([centre, around]))
