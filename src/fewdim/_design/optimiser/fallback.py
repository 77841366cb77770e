"""Backing away from a run that is too likely to fail.

The best design often lies on the edge of failure, where the most promising run fails half the
time. A run just inside that edge says nearly as much about where it lies, and returns outputs too.
"""

import numpy as np
from scipy.spatial.distance import cdist

from fewdim._design.maximise import NEW, Ball
from fewdim._design.optimiser.process import Processes
from fewdim._math.arrays import Array

# The margin of success that is sought, in standard deviations. It is a chance of 88%.
SAFE = 1.2
# The lengths of retreat that are tried, over the run's distance from the best one.
LENGTHS = np.r_[0, np.geomspace(0.01, 2, 40)]


def retreat(processes: Processes, ball: Ball, u: Array, seen: Array, blur: float) -> Array:
    """The first safe and new run downhill from u on the last process, or u if there is none."""
    domain = ball.domain
    downhill = np.zeros(len(u))
    downhill[~domain.unordered] = -processes.with_slopes(u)[2][-1]
    downhill[np.where(downhill < 0, u <= NEW, u >= 1 - NEW)] = 0
    if not downhill.any():
        return u
    step = downhill * np.linalg.norm(u - ball.centre) / np.linalg.norm(downhill)
    U = domain.repair(u + LENGTHS[:, None] * step)
    mean, deviation = processes.predict(U)
    is_safe = -mean[-1] >= SAFE * np.hypot(deviation[-1], blur)
    return np.asarray(U[np.argmax(is_safe & (cdist(U, seen, "chebyshev").min(axis=1) > NEW))])
