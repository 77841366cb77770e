"""How far from the best run the models are trusted, worked out again from the table."""

import numpy as np

from fewdim._design.runs import Runs
from fewdim._math.arrays import Array

# A quarter of the box, as is usual in derivative-free optimisation.
FIRST_RADIUS = 0.25
# A run within `REACH` radii of the best that is no better shrinks the radius by `SHRINK`.
REACH = 3.0
SHRINK = 0.8
# The acquisition's maximum may lie this little outside the ball that was asked for.
SLACK = 1.01
# After a better run, the radius is at least this many times the step that led to it.
GROWTH = 2.0


def ranks(runs: Runs, in_space: Array) -> tuple[Array, Array]:
    """Each run's place, and whether it could be the answer.

    Those that could come first, by cost. The others follow by how far they exceed the limits, and
    then come the runs outside the space, and those that failed.
    """
    excess = np.maximum(np.maximum(runs.lower - runs.limited, runs.limited - runs.upper), 0)
    typical = [np.median(column[column > 0]) if (column > 0).any() else 1 for column in excess.T]
    total = np.where(runs.failed, np.inf, np.log1p(excess / typical).sum(axis=1))
    order = np.lexsort([runs.goal, total, ~in_space, runs.failed])
    return np.argsort(order), in_space & (total == 0)


def radius(U: Array, places: Array, first: int) -> float:
    """The radius after the runs U, in their order, of which the `first` were a plan."""
    best, size = int(places[:first].argmin()), FIRST_RADIUS
    half_diagonal = np.sqrt(U.shape[1]) / 2
    for at in range(first, len(U)):
        step = float(np.linalg.norm(U[at] - U[best]))
        if places[at] < places[best]:
            best, size = at, max(size, GROWTH * step)
        elif step <= SLACK * REACH * size:
            size *= SHRINK
        size = min(size, half_diagonal)
    return size
