"""The search over settings, in four phases.

1. Explore: from random starts, lower alpha while the held-out loss falls.
2. Narrow: hold the best deep network to rank 1, 2, ... while each further rank pays.
3. Refine: at the rank found, lower alpha again with sharp, round and very smooth kinks.
4. Polish: push the best candidate further the same way, and try one rank more and one fewer.

Every stage starts from an earlier one's networks, and every stage's result is a candidate.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fewdim import _progress
from fewdim._selection.options import Options
from fewdim._selection.validation import Candidate, CrossValidator, SearchPath
from fewdim._solvers.problem import ANY_RANK, Hyperparameters
from fewdim._solvers.train import Stage

# A path starts where few directions survive on standardised data, or at the size 1 / sqrt(rows) of
# the noise if that is less. It ends where round-off would take over from the penalty.
# A loss under EXACT is as good as none.
FIRST_ALPHA, LAST_ALPHA, EXACT = 3e-2, 1e-10, 1e-7
# Once the penalty is under this share of the held-out loss, a lower alpha only lets useless units
# linger, and those spoil extrapolation.
IDLE_PENALTY = 0.03
# The size at which dead directions are revived while exploring; see `moves.shaken`.
SHAKE = 0.1
# Ratios of two held-out losses: a tie, and a clear difference.
TIE, CLEAR = 1.1, 1.3
# A path is worth its time if this many more stages like its last would bring it near the leader.
HORIZON = 3
# The ranks to try. Higher ones are reached by cutting a network whose rank is free.
RANKS = (1, 2, 3, 4, 5, 6, 8, 12)
# Once the rank is held, the least depth that has a linear layer converges best.
HELD_DEPTH = 3
# Polishing makes smooth kinks this much smoother. Sharp ones become true kinks, at an alpha of at
# least REHEAT times the held-out loss, which clears out the units that only imitated them.
SOFTNESS_STEP, REHEAT = 4.0, 0.1
# Given gradients are tried as a hint, and as equal partners of the values.
SLOPE_WEIGHTS = (0.03, 0.5)
# More rows can settle more kinks: from this many the width grows with their root, until doubled.
WIDTH_ROWS = 500
# With more inputs than WIDE, every network has linear layers, of at most WIDE_RANK directions.
WIDE, WIDE_RANK = 200, 16


class HyperparameterSearch:
    def __init__(self, trials: CrossValidator, options: Options) -> None:
        self.trials, self.options, self.effort = trials, options, options.effort
        sample = trials.out_of_fold.folds[0].train
        self.dataset, self.rows, self.d = (
            sample.dataset,
            len(sample),
            sample.dataset.n_inputs,
        )
        width = int(self.effort.width * np.clip(np.sqrt(self.rows / WIDTH_ROWS), 1, 2))
        self.width = options.width or max(width, 2 * (options.rank or 0))

    def run(self) -> list[Candidate]:
        """Search, and return the candidates that may be chosen."""
        self.trials.run(self.explore())
        _progress.report(0.4)
        parent = self.narrow()
        _progress.report(0.5)
        self.trials.run(self.refine(parent))
        for done in range(self.effort.polishes):
            _progress.report(0.7 + 0.2 * done / self.effort.polishes)
            before = self.best().loss
            self.trials.run(self.polish())
            if before <= TIE * self.best().loss:
                break
        return self.allowed()

    def allowed(self) -> list[Candidate]:
        return [c for c in self.trials.candidates if self.options.allow(c.hyper)]

    def best(self) -> Candidate:
        """The leader. Once some candidates have the rank that the user fixed, it is among them."""
        allowed = self.allowed()
        fixed = [c for c in allowed if c.hyper.rank == self.options.rank]
        return min(fixed or allowed, key=lambda c: c.loss)

    def explore(self) -> list[SearchPath]:
        alpha = min(FIRST_ALPHA, self.rows**-0.5)
        settings = [
            Hyperparameters(L, alpha / max(t, 1), t, gates) for L, gates, t in self.effort.recipes
        ]
        if self.dataset.G is not None:
            settings += [Hyperparameters(2, alpha, 1.0, gradient_weight=w) for w in SLOPE_WEIGHTS]
        if self.d > WIDE:
            rank = max(WIDE_RANK, (self.options.rank or 0) + 1)
            settings = [replace(s, depth=max(s.depth, HELD_DEPTH), rank=rank) for s in settings]
        return [self.from_scratch(s) for s in dict.fromkeys(map(self.options.constrain, settings))]

    def from_scratch(self, hyper: Hyperparameters) -> SearchPath:
        step = self.effort.alpha_step
        first = yield Stage(hyper, self.width, 2 * self.effort.steps), None
        lower = replace(hyper, alpha=hyper.alpha / step)
        yield from self.alpha_path(first, lower, SHAKE, self.effort.patience, first.loss)
        if self.options.alpha is None and self.best() is first:
            higher = replace(hyper, alpha=hyper.alpha * step)
            yield from self.alpha_path(first, higher, 0, 1, first.loss, 1 / step)

    def narrow(self) -> Candidate:
        """Try ranks, and return the candidate to refine: the lowest rank that ties, if any."""
        free, known = self.best(), len(self.trials.candidates)
        if self.options.depth == 2:
            return free
        # A deep network has already gathered itself into few directions, so it loses less by a cut.
        deep = min(self.allowed(), key=lambda c: c.loss * (1 if c.hyper.depth > 2 else CLEAR))
        if fixed := self.options.rank:
            # Under the rank that the data want there are many local minima, so every path tries.
            ordered = sorted(self.allowed(), key=lambda c: -c.loss)
            leaders = {(c.hyper.depth, c.hyper.gates): c for c in ordered}.values()
            down = range(min(fixed + 2, self.d), fixed - 1, -1)
            lower = [self.through(deep, [rank]) for rank in RANKS[:2] if rank < fixed]
            self.trials.run([*lower, *(self.through(leader, down) for leader in leaders)])
            return self.best()
        self.trials.run([self.ranks(deep, free)])
        held = self.trials.candidates[known:]
        least = min((c.loss for c in held), default=np.inf)
        parent = next((c for c in held if c.loss <= TIE * least), free)
        return parent if parent.loss <= TIE * free.loss else free

    def held_to(self, rank: int, parent: Candidate) -> tuple[Stage, Candidate]:
        hyper = replace(parent.hyper, depth=max(parent.hyper.depth, HELD_DEPTH), rank=rank)
        return Stage(hyper, self.width, self.effort.steps), parent

    def ranks(self, parent: Candidate, free: Candidate) -> SearchPath:
        least = np.inf
        for rank in (rank for rank in RANKS if rank < self.d):
            result = yield self.held_to(rank, parent)
            if result.loss * TIE**0.5 > least and least < CLEAR * free.loss:
                return
            least = min(least, result.loss)

    def through(self, parent: Candidate, ranks: Iterable[int]) -> SearchPath:
        for rank in ranks:
            parent = yield self.held_to(rank, parent)

    def refine(self, parent: Candidate) -> list[SearchPath]:
        s, held = parent.hyper, parent.hyper.rank < ANY_RANK
        s = replace(s, depth=HELD_DEPTH) if held else s
        # Smoother units need larger weights for the same function, so they start at a lower alpha.
        settings = [
            replace(s, softness=t, alpha=s.alpha / max(t, 1) ** 0.5)
            for t in self.effort.softnesses
            if held or t != s.softness
        ]
        return [
            self.alpha_path(parent, s, 0 if held else SHAKE, self.effort.patience)
            for s in dict.fromkeys(map(self.options.constrain, settings))
        ]

    def polish(self) -> list[SearchPath]:
        best = self.best()
        s = best.hyper
        further = replace(s, alpha=s.alpha / self.effort.alpha_step)
        if s.softness > 1:
            further = replace(further, softness=SOFTNESS_STEP * s.softness)
        elif s.softness < 1 and s.rank < ANY_RANK:
            further = replace(s, softness=0.0, alpha=max(s.alpha, REHEAT * best.loss))
        paths = [self.alpha_path(best, further, best.stage.perturbation, 1)]
        # True kinks cost several times as much to fit, so other ranks are not tried on them.
        if s.rank < self.d and (s.softness or self.options.smoothness == 0):
            paths.append(self.widen(best))
            if s.rank > 1 and self.options.rank is None:
                paths.append(self.alpha_path(best, replace(s, rank=s.rank - 1), 0, 1))
        return paths

    def widen(self, best: Candidate) -> SearchPath:
        """Grow a direction, then drop the weakest again: a way out of a wrong subspace too."""
        s, steps = best.hyper, self.effort.steps
        wider = replace(s, rank=s.rank + 1)
        grown = yield Stage(wider, self.width, 2 * steps, SHAKE, widen=True), best
        if grown.loss < best.loss and self.options.rank is None:
            yield from self.alpha_path(grown, wider, 0, 1)
        yield Stage(s, self.width, steps), grown

    def promising(self, loss: float, least: float) -> bool:
        """Whether a path has gained on its `least` loss, and fast enough to near the leader."""
        hope = loss * (loss / least) ** HORIZON if least else loss
        return loss < self.effort.gain * least and hope <= CLEAR * self.best().loss

    def alpha_path(
        self,
        parent: Candidate,
        hyper: Hyperparameters,
        perturbation: float,
        patience: int,
        least: float = np.inf,
        step: float | None = None,
    ) -> SearchPath:
        """Divide alpha by `step`, stage by stage, until `patience` stages running gain nothing."""
        if self.options.alpha is not None:
            yield from self.approach(parent, hyper, perturbation)
            return
        row_errors = 0
        while True:
            hyper = self.options.constrain(hyper)
            parent = yield Stage(hyper, self.width, self.effort.steps, perturbation), parent
            hyper = replace(hyper, alpha=hyper.alpha / (step or self.effort.alpha_step))
            row_errors = 0 if self.promising(parent.loss, least) else row_errors + 1
            if row_errors >= patience or (parent.loss > TIE * least and not perturbation):
                return
            least = min(least, parent.loss)
            idle = parent.layers[0].penalty() < IDLE_PENALTY * parent.loss and not step
            if idle or least < EXACT or not LAST_ALPHA <= hyper.alpha <= 1:
                return

    def approach(
        self, parent: Candidate, hyper: Hyperparameters, perturbation: float
    ) -> SearchPath:
        """Lower alpha, stage by stage, to the value that the user fixed, whatever they gain."""
        while True:
            hyper = self.options.constrain(hyper)
            parent = yield Stage(hyper, self.width, self.effort.steps, perturbation), parent
            if hyper.alpha == self.options.alpha:
                return
            hyper = replace(hyper, alpha=hyper.alpha / self.effort.alpha_step)
