"""The search over hyperparameters, in six phases. It ends as soon as a candidate is exact.

1. Try a linear fit, what cheap runs teach, and quadratic response surfaces.
2. Explore: from random starts, lower alpha while the held-out loss falls.
3. Narrow: constrain the best deep network to rank 1, 2, ... while each further rank helps.
4. Try random features and links. `rivals.py` has these and the surfaces.
5. Refine: at the rank found, lower alpha again with sharp, round and very smooth kinks.
6. Polish: push the best network further the same way, and try one rank more and one fewer.

A trained stage starts from an earlier one's networks, and every stage's result is a candidate.
Each path has a name, from which its random seeds come.
"""

from dataclasses import replace

import numpy as np

from fewdim import _progress
from fewdim._fit.config import Options
from fewdim._fit.rivals import MANY_INPUTS, Rivals
from fewdim._fit.validation import (
    CLEAR_RATIO,
    EXACT_LOSS,
    TIE_RATIO,
    Candidate,
    CrossValidator,
    SearchPath,
)
from fewdim._solvers.problem import ANY_RANK, Hyperparameters, Sample
from fewdim._solvers.train import Stage, alpha_stages

# Given gradients add two paths, which take them as a hint and as the equals of the values.
GRADIENT_WEIGHTS = 0.03, 0.5
# With many inputs, every network has at most this rank, which keeps its weights few.
MANY_INPUTS_RANK = 16
# Under this alpha, round-off would outweigh the penalty.
LAST_ALPHA = 1e-10
# Once the rank is constrained, the least depth that has a linear layer converges best.
CONSTRAINED_DEPTH = 3
# Polishing multiplies the softness of smooth kinks by this.
SOFTNESS_STEP = 4.0
# Polishing turns sharp kinks into ReLUs, at an alpha of at least this times the held-out loss. That
# clears out the units that only imitated a kink together.
RELU_ALPHA_FACTOR = 0.1
# Refining and polishing seldom gain this factor, so networks that are further behind are left.
HOPELESS_RATIO = 30.0
# A link with under this share of the networks' loss has found a subspace that they have not. New
# ones start in it, at an alpha of the second number times its loss.
DISCOVERY, LINK_ALPHA_FACTOR = 0.5, 0.03


class HyperparameterSearch:
    def __init__(self, validator: CrossValidator, all_rows: Sample, options: Options) -> None:
        self.validator, self.options, self.config = validator, options, options.config
        sample = validator.out_of_fold.folds[0].train
        self.dataset, self.n_rows, self.d = sample.dataset, len(sample), sample.dataset.n_inputs
        self.width = options.width or max(
            self.config.width_for(self.n_rows), 2 * (options.rank or 0)
        )
        self.rivals = Rivals(validator, all_rows, options)

    def run(self) -> list[Candidate]:
        """Search, and return the candidates that may be chosen."""
        surfaces = self.rivals.begin()
        self.validator.run(self.explore())
        _progress.report(0.3)
        if self.rivals.is_exact():
            return self.rivals.allowed()
        parent = self.narrow()
        self.rivals.finish(surfaces)
        parent = self.handed_over(self.rivals.link(parent), parent)
        _progress.report(0.6)
        if self.may_catch_up(parent):
            self.validator.run(self.refine(parent))
        for done in range(self.config.polish_rounds):
            _progress.report(0.7 + 0.1 * done / self.config.polish_rounds)
            if not self.may_catch_up(before := self.network()):
                break
            self.validator.run({f"polish {done}, {move}": p for move, p in self.polish().items()})
            if before.loss <= TIE_RATIO * self.network().loss:
                break
        return self.rivals.allowed()

    def may_catch_up(self, candidate: Candidate) -> bool:
        rivals = self.rivals
        return not rivals.is_exact() and candidate.loss < HOPELESS_RATIO * rivals.best().loss

    def handed_over(self, link: Candidate | None, parent: Candidate) -> Candidate:
        """The candidate to refine: the link if it has found another subspace, or else `parent`."""
        if link is None or link.loss > DISCOVERY * parent.loss:
            return parent
        alpha = min(self.config.first_alpha, max(LINK_ALPHA_FACTOR * link.loss, LAST_ALPHA))
        hyper = self.with_rank(replace(parent.hyper, alpha=alpha, gates=0), link.hyper.rank)
        return replace(link, stage=replace(link.stage, hyper=hyper))

    def networks(self) -> list[Candidate]:
        return [c for c in self.rivals.allowed() if c.stage.kind == "trained"]

    def network(self) -> Candidate:
        """The best trained network, among those of the user's fixed rank if there are any."""
        networks = self.networks()
        fixed = [c for c in networks if c.hyper.rank == self.options.rank]
        return min(fixed or networks, key=lambda c: c.loss)

    def explore(self) -> dict[str, SearchPath]:
        config = self.config
        alpha = min(config.first_alpha, self.n_rows**-0.5)
        starts = {
            f"explore depth {L}, gates {m}, softness {t:g}": Hyperparameters(
                L, alpha / max(t, 1), t, m
            )
            for L, m, t in config.starts
        }
        for w in GRADIENT_WEIGHTS if self.dataset.G is not None else ():
            starts[f"explore gradients {w:g}"] = Hyperparameters(2, alpha, 1.0, gradient_weight=w)
        if self.d > MANY_INPUTS:
            rank = max(MANY_INPUTS_RANK, (self.options.rank or 0) + 1)
            starts = {name: self.with_rank(hyper, rank) for name, hyper in starts.items()}
        return {name: self.from_scratch(hyper) for name, hyper in self.distinct(starts).items()}

    def distinct(self, starts: dict[str, Hyperparameters]) -> dict[str, Hyperparameters]:
        """`starts` under the user's constraints. Of any that become equal, the first is kept."""
        names: dict[Hyperparameters, str] = {}
        for name, hyper in starts.items():
            names.setdefault(self.options.constrain(hyper), name)
        return {name: hyper for hyper, name in names.items()}

    def from_scratch(self, hyper: Hyperparameters) -> SearchPath:
        """Start at random and lower alpha. If the first stage stays the best, raise it instead."""
        config, step = self.config, self.config.alpha_step
        first = yield Stage(hyper, self.width, 2 * config.constrained_steps), None
        if self.rivals.is_exact():
            return
        lower = replace(hyper, alpha=hyper.alpha / step)
        yield from self.alpha_path(first, lower, config.perturbation, config.patience, first.loss)
        if config.raises_alpha and self.options.alpha is None and self.network() is first:
            higher = replace(hyper, alpha=hyper.alpha * step)
            yield from self.alpha_path(first, higher, least=first.loss, upwards=True)

    def narrow(self) -> Candidate:
        """Try ranks. Return the candidate to refine: the lowest rank that ties with the best."""
        free, known = self.network(), len(self.validator.candidates)
        if self.options.depth == 2:
            return free
        # A deep network is already close to a low rank, so it loses less when it is constrained.
        deep = min(
            self.networks(), key=lambda c: c.loss * (1 if c.hyper.depth > 2 else CLEAR_RATIO)
        )
        if fixed := self.options.rank:
            self.validator.run({"narrow": self.down_to_rank(deep, fixed)})
            return self.network()
        self.validator.run({"narrow": self.rising_ranks(deep, free)})
        constrained = self.validator.candidates[known:]
        least = min((c.loss for c in constrained), default=np.inf)
        parent = next((c for c in constrained if c.loss <= TIE_RATIO * least), free)
        return parent if parent.loss <= TIE_RATIO * free.loss else free

    def with_rank(self, hyper: Hyperparameters, rank: int) -> Hyperparameters:
        """`hyper` with a limit on the rank, and deep enough to have layers that impose it."""
        return replace(hyper, depth=max(hyper.depth, CONSTRAINED_DEPTH), rank=rank)

    def rising_ranks(self, parent: Candidate, free: Candidate) -> SearchPath:
        """Try each rank from `parent`, until one more is no help and the loss is near `free`'s."""
        config, least = self.config, np.inf
        for rank in (rank for rank in config.ranks if rank < self.d):
            result = yield self.stage(self.with_rank(parent.hyper, rank)), parent
            no_help = result.loss * TIE_RATIO**0.5 > least
            if no_help and least < CLEAR_RATIO * free.loss:
                return
            least = min(least, result.loss)

    def down_to_rank(self, parent: Candidate, fixed: int) -> SearchPath:
        """Train with two directions to spare, and then drop them one at a time."""
        for rank in range(min(fixed + 2, self.d), fixed - 1, -1):
            parent = yield self.stage(self.with_rank(parent.hyper, rank)), parent

    def refine(self, parent: Candidate) -> dict[str, SearchPath]:
        config, hyper, constrained = self.config, parent.hyper, parent.hyper.rank < ANY_RANK
        hyper = replace(hyper, depth=CONSTRAINED_DEPTH) if constrained else hyper
        # Smoother units need larger weights for the same function, so they start at a lower alpha.
        alpha = hyper.alpha
        starts = {
            f"refine softness {t:g}": replace(hyper, softness=t, alpha=alpha / max(t, 1) ** 0.5)
            for t in config.softnesses
            if constrained or t != hyper.softness
        }
        perturbation = 0 if constrained else config.perturbation
        return {
            name: self.alpha_path(parent, start, perturbation, config.patience)
            for name, start in self.distinct(starts).items()
        }

    def polish(self) -> dict[str, SearchPath]:
        config, best = self.config, self.network()
        hyper = best.hyper
        further = replace(hyper, alpha=hyper.alpha / config.alpha_step)
        if hyper.softness > 1:
            further = replace(further, softness=SOFTNESS_STEP * hyper.softness)
        elif hyper.softness < 1 and hyper.rank < ANY_RANK:
            alpha = max(hyper.alpha, RELU_ALPHA_FACTOR * best.loss)
            further = replace(hyper, softness=0.0, alpha=alpha)
        # New kinks are drawn at random, so a stage of ReLUs that gains nothing may just be unlucky.
        patience = 1 if further.softness else config.patience
        paths = {"further": self.alpha_path(best, further, best.stage.perturbation, patience)}
        # ReLU kinks cost several times as much to fit, so other ranks are not tried on them.
        cheap = hyper.softness or self.options.smoothness == 0
        if config.polishes_rank and hyper.rank < self.d and cheap:
            paths["higher rank"] = self.add_direction(best)
            if hyper.rank > 1 and self.options.rank is None:
                paths["lower rank"] = self.alpha_path(best, replace(hyper, rank=hyper.rank - 1))
        return paths

    def add_direction(self, best: Candidate) -> SearchPath:
        """Add a direction, then drop the weakest again, which can also escape a wrong subspace."""
        config, higher = self.config, replace(best.hyper, rank=best.hyper.rank + 1)
        stage = Stage(
            higher,
            self.width,
            2 * config.constrained_steps,
            config.perturbation,
            add_direction=True,
        )
        grown = yield stage, best
        if grown.loss < best.loss and self.options.rank is None:
            yield from self.alpha_path(grown, higher)
        yield self.stage(best.hyper), grown

    def alpha_path(
        self,
        parent: Candidate,
        hyper: Hyperparameters,
        perturbation: float = 0.0,
        patience: int = 1,
        least: float = np.inf,
        upwards: bool = False,
    ) -> SearchPath:
        """Lower alpha, or raise it, until `patience` stages in a row fail to improve on `least`.

        If the user fixed alpha, the path goes on to that value whatever the held-out loss does.
        """
        config, fixed, failures = self.config, self.options.alpha, 0
        step = 1 / config.alpha_step if upwards else config.alpha_step
        first = self.stage(self.options.constrain(hyper), perturbation)
        for stage in alpha_stages(first, step, fixed or 0.0):
            parent = yield stage, parent
            if fixed is not None:
                continue
            failures = 0 if parent.loss < config.improvement_ratio * least else failures + 1
            # A perturbed path may recover from a worse stage, so only an unperturbed one ends here.
            worse = parent.loss > TIE_RATIO * least and not perturbation
            least = min(least, parent.loss)
            if failures >= patience or worse or least < EXACT_LOSS:
                return
            if not upwards and parent.layers[0].penalty() < config.negligible_penalty * parent.loss:
                return
            if not LAST_ALPHA <= stage.hyper.alpha / step <= 1:
                return

    def stage(self, hyper: Hyperparameters, perturbation: float = 0.0) -> Stage:
        return Stage(hyper, self.width, self.config.steps_for(hyper), perturbation)
