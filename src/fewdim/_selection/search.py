"""The search over settings, in four phases.

1. Explore: from random starts, lower alpha while the held-out loss falls.
2. Narrow: hold the best deep network to rank 1, 2, ... while each further rank pays.
3. Refine: at the rank found, lower alpha again with sharp, round and very smooth kinks.
4. Polish: push the best candidate further the same way, and try one rank more and one fewer.

Every stage starts from an earlier one's networks, and every stage's result is a candidate.
"""

from dataclasses import replace

import numpy as np

from fewdim import _progress
from fewdim._selection.options import Options
from fewdim._selection.validation import Candidate, Chain, Trials
from fewdim._solvers.problem import ANY_RANK, Setting
from fewdim._solvers.train import Stage

FIRST_ALPHA, LAST_ALPHA = 3e-2, 1e-10
SHAKE = 0.1
GAIN = 0.98
RANKS = (1, 2, 3, 4, 5, 6, 8, 12)
REFINE_DEPTH = 3
SLOPE_WEIGHTS = (0.03, 0.5)


class Search:
    def __init__(self, trials: Trials, options: Options) -> None:
        self.trials, self.options, self.effort = trials, options, options.effort
        sample = trials.held_out.folds[0].train
        self.table = sample.table
        self.width = options.width or int(np.clip(1.4 * np.sqrt(len(sample)), 24, 96))

    def run(self) -> list[Candidate]:
        """Search, and return the candidates that may be chosen."""
        self.trials.run(self.explore())
        _progress.report(0.4)
        parent = self.narrow()
        _progress.report(0.5)
        self.trials.run(self.refine(parent))
        for done in range(self.effort.polishes):
            _progress.report(0.7 + 0.2 * done / self.effort.polishes)
            self.trials.run(self.polish())
        return self.allowed()

    def allowed(self) -> list[Candidate]:
        return [c for c in self.trials.candidates if self.options.allow(c.setting)]

    def best(self) -> Candidate:
        return min(self.allowed(), key=lambda c: c.loss)

    def explore(self) -> list[Chain]:
        settings = [Setting(L, FIRST_ALPHA, t, gates) for L, gates, t in self.effort.recipes]
        if self.table.G is not None:
            settings += [Setting(2, FIRST_ALPHA, 1.0, slope_weight=w) for w in SLOPE_WEIGHTS]
        return [self.from_scratch(s) for s in dict.fromkeys(map(self.options.pinned, settings))]

    def from_scratch(self, setting: Setting) -> Chain:
        step = self.effort.alpha_step
        first = yield Stage(setting, self.width, 2 * self.effort.steps), None
        lower = replace(setting, alpha=setting.alpha / step)
        yield from self.descend(first, lower, SHAKE, self.effort.patience, first.loss)
        if self.options.alpha is None and self.best() is first:
            higher = replace(setting, alpha=setting.alpha * step)
            yield from self.descend(first, higher, 0, 1, first.loss, 1 / step)

    def narrow(self) -> Candidate:
        """Try ranks, and return the candidate to refine."""
        free = self.best()
        if self.options.depth == 2:
            return free
        deep = min(self.allowed(), key=lambda c: c.loss if c.setting.depth > 2 else c.loss / 0.7)
        self.trials.run([self.ranks(deep, free)])
        capped = [c for c in self.allowed() if c.setting.rank < ANY_RANK]
        if fixed := [c for c in capped if c.setting.rank == self.options.rank]:
            return fixed[0]
        least = min((c.loss for c in capped), default=np.inf)
        parent = next((c for c in capped if c.loss <= 1.1 * least), free)
        return free if parent.loss > 1.1 * free.loss else parent

    def ranks(self, parent: Candidate, free: Candidate) -> Chain:
        fixed, least = self.options.rank, np.inf
        ranks = RANKS if fixed is None else [r for r in RANKS[:2] if r < fixed] + [max(fixed, 1)]
        for rank in ranks:
            if rank >= len(self.table.gain):
                return
            s = replace(parent.setting, depth=max(parent.setting.depth, 3), rank=rank)
            result = yield Stage(s, self.width, self.effort.steps), parent
            if fixed is None and result.loss > 0.95 * least and least < 1.3 * free.loss:
                return
            least = min(least, result.loss)

    def refine(self, parent: Candidate) -> list[Chain]:
        s, capped = parent.setting, parent.setting.rank < ANY_RANK
        settings = [
            self.options.pinned(
                replace(
                    s,
                    depth=REFINE_DEPTH if capped else s.depth,
                    softness=t,
                    alpha=s.alpha / (1 if t <= 1 else 3),
                )
            )
            for t in self.effort.softnesses
            if capped or t != s.softness
        ]
        return [
            self.descend(parent, s, 0 if capped else SHAKE, self.effort.patience)
            for s in dict.fromkeys(settings)
        ]

    def polish(self) -> list[Chain]:
        best = self.best()
        s = best.setting
        t = s.softness * (0.2 if s.softness < 1 else 4 if s.softness > 1 else 1)
        further = replace(s, softness=t, alpha=s.alpha / self.effort.alpha_step)
        chains = [self.descend(best, further, best.stage.shake, 1)]
        if s.rank < ANY_RANK and self.options.rank is None:
            chains.append(self.descend(best, replace(s, rank=s.rank + 1), SHAKE, 1))
            if s.rank > 1:
                chains.append(self.descend(best, replace(s, rank=s.rank - 1), 0, 1))
        return chains

    def descend(
        self,
        parent: Candidate,
        setting: Setting,
        shake: float,
        patience: int,
        least: float = np.inf,
        step: float | None = None,
    ) -> Chain:
        """Divide alpha by `step`, stage by stage, until `patience` stages running gain nothing."""
        misses, fixed = 0, self.options.alpha
        while True:
            setting = self.options.pinned(setting)
            parent = yield Stage(setting, self.width, self.effort.steps, shake), parent
            setting = replace(setting, alpha=setting.alpha / (step or self.effort.alpha_step))
            if fixed is not None:
                if parent.setting.alpha == fixed:
                    return
                continue
            misses = 0 if parent.loss < GAIN * least else misses + 1
            if misses >= patience or (parent.loss > 1.15 * least and not shake):
                return
            least = min(least, parent.loss)
            if least < 1e-7 or not LAST_ALPHA <= setting.alpha <= 1:
                return
