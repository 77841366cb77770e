"""The candidates that are linear in their output weights, and when each is worth its time.

They are a plane, what cheap runs teach, quadratic surfaces, random features and links. They have no
depth, alpha or width, so fixing one of those rules them all out.
"""

from dataclasses import replace

import numpy as np

from fewdim._fit.config import Options
from fewdim._fit.validation import (
    EXACT_LOSS,
    MISSED_RATIO,
    TIE_RATIO,
    Candidate,
    CrossValidator,
    Racer,
    StageId,
)
from fewdim._solvers.links.fit import LinkLayers, LinkPlan
from fewdim._solvers.problem import ANY_RANK, Hyperparameters, Sample
from fewdim._solvers.quadratic import n_terms
from fewdim._solvers.train import Job, Kind, Stage
from fewdim._solvers.transfer.features import lesson_of

# Quadratic surfaces take up to the first number of inputs, and links up to the second.
SURFACE_INPUTS, MANY_INPUTS = 64, 200
# A full surface has at most this many terms for each row. With more, it is no better than a plane.
FULL_TERMS = 2
# With fewer rows for each input than this, random features are also tried on a few inputs alone.
FEW_ROWS = 5
# A link is not tried on the folds if a constant's evidence exceeds its own by this many nats.
UNFOUNDED = 4.0
# A fold may take this share of the budget for hopping, where its network has missed the subspace.
FOLD_SHARE = 0.25


class Rivals:
    def __init__(self, validator: CrossValidator, all_rows: Sample, options: Options) -> None:
        self.validator, self.all_rows, self.options = validator, all_rows, options
        sample, self.config = validator.out_of_fold.folds[0].train, options.config
        self.dataset, self.n_rows = sample.dataset, len(sample)
        self.d = int(self.dataset.varies.sum())
        # On a larger table the last fit sees many more rows than they could use.
        small = self.n_rows < self.config.max_train_rows and sample.gated is None
        squares = self.dataset.loss.is_least_squares and self.d > 0
        self.may_bend = small and squares and not options.fixes_networks
        self.is_single = self.may_bend and self.dataset.Y.shape[1] == 1

    def allowed(self) -> list[Candidate]:
        """The candidates that may be chosen."""
        return [c for c in self.validator.candidates if self.options.allows(c.hyper)]

    def best(self) -> Candidate:
        return min(self.allowed(), key=lambda c: c.loss)

    def is_exact(self) -> bool:
        """Whether a candidate leaves nothing to search for, at the user's rank if that is fixed."""
        rank = self.options.rank or ANY_RANK
        return any(c.loss < EXACT_LOSS and c.hyper.rank <= rank for c in self.allowed())

    def begin(self) -> list[Racer]:
        """Fit a plane and the lessons of cheap runs, and then surfaces on the first fold.

        Returns the surfaces that were not exact there.
        """
        if not self.dataset.loss.is_classification and not self.options.fixes_networks:
            self.validator.finish(self._begun("linear"), None)
        self._lessons()
        if not (self.config.surfaces and self.is_single and self.d <= SURFACE_INPUTS):
            return []
        kinds: list[Kind] = ["sparse quadratic", "quadratic"]
        waiting = []
        for kind in kinds[: 1 + (n_terms(self.d) <= FULL_TERMS * self.n_rows)]:
            if self.is_exact():
                break
            if (racer := self._begun(kind)).loss < EXACT_LOSS:
                self.validator.finish(racer, None)
            else:
                waiting.append(racer)
        return waiting

    def finish(self, surfaces: list[Racer]) -> None:
        """Race the surfaces and random features against the networks so far."""
        for racer in surfaces:
            self.validator.finish(racer, self.best())
        if self.config.random_features and self.may_bend and not self.is_exact():
            self.validator.finish(self._begun("random features"), self.best())
            if self.d > max(self.config.features.few_inputs, self.n_rows / FEW_ROWS):
                self.validator.finish(self._begun("few inputs"), self.best())

    def link(self, parent: Candidate) -> Candidate | None:
        """Search for a link on all the rows, and then on each fold if it promises to compete.

        All the rows choose only the family. Each fold starts from its own network in `parent`.
        """
        if not (self.config.links and self.is_single and self.d <= MANY_INPUTS) or self.is_exact():
            return None
        rival, rank = self.best().loss, self.options.rank or ANY_RANK
        plan = LinkPlan(self.config.hopping_budget, min(rival, 1), rank=rank)
        rows = self.all_rows.subsample(self.config.max_train_rows)
        seed = StageId("link on all rows", 0).seed(self.validator.seed, 0)
        job = Job(replace(_stage("link"), plan=plan), parent.layers[0], rows, seed, self.config)
        if not isinstance(found := self.validator.workers([job])[0].layers, LinkLayers):
            return None
        link = found.link
        if link.loss > TIE_RATIO * rival or link.gain < -UNFOUNDED:
            return None
        budget = FOLD_SHARE * plan.budget if rival > MISSED_RATIO * link.loss else 0
        plan = replace(plan, budget=budget, family=link.family)
        stage = replace(_stage("link", link.family.rank), plan=plan)
        return self.validator.evaluate("link", stage, parent, found)

    def _lessons(self) -> None:
        """The costly rows may follow the cheap model's value or its directions, tilted or not."""
        if not (self.dataset.cheap and self.is_single) or self.is_exact():
            return
        rng = np.random.default_rng(StageId("lesson", 0).seed(self.validator.seed, 0))
        if (lesson := lesson_of(self.dataset.cheap, rng)) is None:
            return
        stage = replace(_stage("cheap"), lesson=lesson)
        plain = self.validator.evaluate("cheap", stage)
        self.validator.evaluate("tilted", replace(stage, kind="tilted"), plain)
        stage = replace(stage, lesson=replace(lesson, has_values=False))
        plain = self.validator.evaluate("cheap directions", stage, plain)
        self.validator.evaluate("tilted directions", replace(stage, kind="tilted"), plain)

    def _begun(self, kind: Kind) -> Racer:
        return self.validator.begin(kind, _stage(kind))


def _stage(kind: Kind, rank: int = ANY_RANK) -> Stage:
    return Stage(Hyperparameters(2, 0.0, 0.0, rank=rank), 0, 0, kind=kind)
