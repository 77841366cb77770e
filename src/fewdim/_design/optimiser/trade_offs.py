"""What a search believes of several goals: their front, and which part of it is of interest."""

from functools import cached_property

import numpy as np

from fewdim._design.maximise import CANDIDATES, Ball
from fewdim._design.optimiser.acquisition import ExpectedImprovement
from fewdim._design.optimiser.beliefs import Beliefs
from fewdim._design.optimiser.fitting import flat
from fewdim._design.optimiser.hypervolume import OpenRegion, hypervolume, unbeaten
from fewdim._design.optimiser.processes import OutputProcess
from fewdim._design.optimiser.sharing import fit_together
from fewdim._math.arrays import Array

# Evaluations of the evidence in the joint fit of the costs.
EVALUATIONS = 80
# A step sets out from one of this many of the front's designs, each judged by a share of a ball's
# candidates.
CENTRES, THINNING = 16, 8
# Without a limit, a goal's reference lies beyond the front by this share of its extent, or of the
# cost's spread if that is more. A nearer one would keep a short front from growing.
MARGIN = 0.5
# A run that is just on a limit is allowed, so the reference lies this share of a spread past it.
ON_LIMIT = 1e-3


class FrontBeliefs(Beliefs):
    """A gain is one in the front's hypervolume, and the search goes on from all of its runs."""

    @cached_property
    def costs(self) -> list[OutputProcess]:
        varied = np.flatnonzero(np.ptp(self.C, axis=0))
        fittings = [self._fitting(self.C[:, at], self._foci[at], int(at)) for at in varied]
        fitted = dict(zip(varied.tolist(), fit_together(fittings, EVALUATIONS), strict=True))
        first = enumerate(self.C[0])
        return [fitted.get(at) or flat(self.features, self._done, cost) for at, cost in first]

    @cached_property
    def front(self) -> Array:
        """Among the runs that are done, the eligible ones whose mean costs no other's beat."""
        eligible, means = np.flatnonzero(self.eligible), self.estimates[0]
        eligible = eligible[np.unique(self._done[eligible], axis=0, return_index=True)[1]]
        front = eligible[unbeaten(means[eligible])]
        return np.asarray(front[np.lexsort(means[front].T[::-1])])

    @property
    def _ends(self) -> Array:
        """A limit that is a reference needs no condition, since no volume lies beyond it."""
        ends, names = self._goal.ends, list(self._goal.limits)
        for sense, name in self._goal.objectives:
            if name in names:
                side, end = (1, np.inf) if sense == "minimize" else (0, -np.inf)
                ends[side, names.index(name)] = end
        return ends

    @cached_property
    def reference(self) -> Array:
        """(k,): each cost's limit, or else somewhat more than its highest value on the front."""
        costs = self.C[self.front] if len(self.front) else self.C
        spreads = np.where(self.spreads, self.spreads, 1)
        extent = np.maximum(np.ptp(costs, axis=0), spreads)
        limits = self._goal.highest_costs + ON_LIMIT * spreads
        return np.where(np.isfinite(limits), limits, costs.max(axis=0) + MARGIN * extent)

    def acquisition(self, waiting: Array, inflation: float) -> ExpectedImprovement:
        processes, k = self._processes(np.vstack([self.X, waiting])), len(self.costs)
        front = self.estimates[0][self.front]
        if len(here := waiting[~waiting[:, self.domain.dimension :].any(axis=1)]):
            front = np.vstack([front, self._costs_within_limits(processes, here)])
        reference = np.array([self.costs[j].warped(self.reference[j]) for j in range(k)])
        region = OpenRegion(self.costs, front, reference)
        return ExpectedImprovement(processes, self.conditions, region, inflation)

    def centre(
        self, acquisition: ExpectedImprovement, radius: float, rng: np.random.Generator
    ) -> Array:
        """The design of the front from which the most promising of some trial steps sets out."""
        centres = rng.permutation(self._designs)[:CENTRES]
        if radius == np.inf or len(centres) == 1:
            return np.asarray(centres[0])
        balls = (Ball(self.domain, centre, radius) for centre in centres)
        trials = [ball.candidates(self.directions, rng)[::THINNING] for ball in balls]
        return np.asarray(centres[acquisition(np.vstack(trials)).argmax() // len(trials[0])])

    def candidates(self, ball: Ball, rng: np.random.Generator) -> Array:
        """A step that may go anywhere also tries the lines between the front's designs."""
        candidates, U = super().candidates(ball, rng), self._designs
        if ball.radius < np.inf:
            return candidates
        first, second = U[rng.integers(len(U), size=(2, 2 * CANDIDATES))]
        shares = rng.uniform(-0.2, 0.5, (len(first), 1)) * ~self.domain.unordered
        return np.vstack([candidates, self.domain.repair(first + shares * (second - first))])

    @cached_property
    def _designs(self) -> Array:
        """Those of the front or, until there is one, the nearest to the limits."""
        rows = self.front if len(self.front) else [self.lowest]
        return self.domain.repair(self._done[rows, : self.domain.dimension])

    def warped_gain(self, share: float) -> float:
        """This share of the front's hypervolume."""
        return share * self._volume(len(self.C))

    def has_stalled(self, latest: int, share: float) -> bool:
        return self._volume(-latest) > (1 - share) * self._volume(len(self.C))

    def _volume(self, end: int) -> float:
        return hypervolume(self.C[:end][self.eligible[:end]], self.reference)
