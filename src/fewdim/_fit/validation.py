"""Train a stage on every fold, and judge it by the held-out rows."""

import zlib
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from fewdim._fit.config import SearchConfig
from fewdim._fit.workers import Workers
from fewdim._math.arrays import Array
from fewdim._solvers.layers import Layers, SolverResult
from fewdim._solvers.losses import labels_of
from fewdim._solvers.problem import Fold, Hyperparameters
from fewdim._solvers.train import Job, Stage

# Two held-out losses tie within the first ratio, and clearly differ beyond the second.
TIE_RATIO, CLEAR_RATIO = 1.1, 1.3
# Folds have missed what a link found on all the rows if their loss is this many times its
# leave-one-out error.
MISSED_RATIO = 3.0
# A held-out loss under this is an exact fit, and losses that differ by less are equal.
EXACT_LOSS = 1e-7
# A racer is given up if the logarithm of its first fold's loss exceeds its rival's by this over the
# root of the fold's rows. That is about four standard errors for heavy-tailed errors.
HOPELESS_MARGIN = 8.0


class StageId(NamedTuple):
    """The name of a search path, and the number of a stage along it.

    Random seeds come from this alone, so adding or removing a path leaves the others' seeds as they
    were. A name must not hold a number computed from the data, which rounding could change.
    """

    path: str
    number: int

    def seed(self, fit_seed: int, fold: int) -> tuple[int, ...]:
        return fit_seed, zlib.crc32(self.path.encode()), self.number, fold


@dataclass(frozen=True, eq=False)
class Candidate:
    """A network for each fold, their held-out outputs (rows, outputs), and the mean loss."""

    id: StageId
    stage: Stage
    layers: list[Layers]
    F: Array
    loss: float
    #: What the same stage found on all the rows, if it was run there. No fold has seen it.
    whole: Layers | None = None

    @property
    def hyper(self) -> Hyperparameters:
        return self.stage.hyper


#: A stage, and the candidate to start it from, or None for random weights.
Request: TypeAlias = tuple[Stage, Candidate | None]
#: A sequence of stages. It yields a request for each, and is sent the candidate that results.
SearchPath: TypeAlias = Generator[Request, Candidate, None]


class Racer(NamedTuple):
    """A stage's jobs, the result of the first, and its held-out loss."""

    name: str
    jobs: list[Job]
    run: SolverResult
    loss: float


class OutOfFold:
    """The held-out rows of all the folds, one fold after another."""

    def __init__(self, folds: list[Fold]) -> None:
        self.folds = folds
        self.loss = folds[0].test.dataset.loss
        self.Y = np.concatenate([fold.test.Y for fold in folds])
        weights = np.concatenate([fold.test.weights for fold in folds])
        self.normalized_weights = weights / weights.sum()
        clusters = np.concatenate([fold.clusters for fold in folds])
        labels, self.clusters = np.unique(clusters, return_inverse=True)
        self.n_clusters = len(labels)
        self.variance = self.normalized_weights @ np.square(
            self.Y - self.normalized_weights @ self.Y
        )
        self.varies = np.ptp(self.Y, axis=0) > 0

    def outputs(self, networks: list[Layers]) -> Array:
        """Each fold's network at that fold's held-out rows."""
        pairs = zip(networks, self.folds, strict=True)
        return np.concatenate([layers.outputs(fold.test.X) for layers, fold in pairs])

    def candidate(self, stage_id: StageId, stage: Stage, runs: list[SolverResult]) -> Candidate:
        """Score a stage's result on each fold."""
        layers = [run.layers for run in runs]
        F = self.outputs(layers)
        return Candidate(stage_id, stage, layers, F, self.mean_loss(F))

    def constants(self) -> Array:
        """The held-out outputs at rank 0: each fold's best constant."""
        sizes = [len(fold.test) for fold in self.folds]
        return np.repeat([fold.train.best_constant() for fold in self.folds], sizes, axis=0)

    def losses(self, F: Array) -> Array:
        return self.loss.value(F, self.Y)

    def mean_loss(self, F: Array) -> float:
        return float(self.normalized_weights @ self.losses(F))

    def output_scores(self, F: Array) -> Array:
        """R² for each output; 0 for one that is constant."""
        error = self.normalized_weights @ np.square(self.loss.predict(F) - self.Y)
        return np.asarray(1 - np.divide(error, self.variance, out=error * 0 + 1, where=self.varies))

    def row_errors(self, predictions: Array) -> Array:
        """An error for each row, whose mean is 1 minus the accuracy or the mean R²."""
        if self.loss.is_classification:
            return np.asarray(labels_of(predictions) != labels_of(self.Y), dtype=np.float64)
        if not self.varies.any():
            return np.ones(len(predictions))
        squares = np.square(predictions - self.Y)[:, self.varies]
        return np.asarray((squares / self.variance[self.varies]).mean(axis=1))

    def deciding_errors(self, F: Array) -> Array:
        """The errors that choose the rank: those of the score, but a deviance for counts."""
        if self.loss.is_least_squares or self.loss.is_classification:
            return self.row_errors(self.loss.predict(F))
        return self.losses(F)

    def score(self, predictions: Array) -> float:
        return float(self.normalized_weights @ (1 - self.row_errors(predictions)))

    def standard_error(self, values: Array) -> float:
        """The cluster-robust standard error of the weighted mean of one value for each row."""
        terms = self.normalized_weights * (values - self.normalized_weights @ values)
        return float(np.linalg.norm(np.bincount(self.clusters, terms)))


class CrossValidator:
    """Runs search paths side by side, and keeps every candidate that they give.

    A fold's network only ever starts from the same fold's, so it never sees its held-out rows.
    """

    def __init__(
        self, out_of_fold: OutOfFold, workers: Workers, seed: int, config: SearchConfig
    ) -> None:
        self.out_of_fold, self.workers, self.seed = out_of_fold, workers, seed
        self.config = config
        self.candidates: list[Candidate] = []

    def run(self, paths: dict[str, SearchPath]) -> None:
        """Advance all the paths a stage at a time. No name may be used twice in one search."""
        requests = {
            StageId(name, 0): first for name, path in paths.items() if (first := next(path, None))
        }
        while requests:
            candidates, requests = self._evaluate(requests), {}
            for candidate in candidates:
                name, number = candidate.id
                with suppress(StopIteration):
                    requests[StageId(name, number + 1)] = paths[name].send(candidate)

    def begin(self, name: str, stage: Stage) -> Racer:
        """Train one stage from scratch, on the first fold alone."""
        first, jobs = self.out_of_fold.folds[0].test, self._jobs(StageId(name, 0), stage, None)
        run = self.workers(jobs[:1])[0]
        return Racer(name, jobs, run, first.mean_loss(run.layers.outputs(first.X)))

    def finish(self, racer: Racer, rival: Candidate | None) -> None:
        """Train it on the other folds too, unless its first is far behind `rival`'s."""
        first, jobs = self.out_of_fold.folds[0].test, racer.jobs
        ratio = np.exp(HOPELESS_MARGIN / len(first) ** 0.5)
        if not rival or racer.loss <= ratio * first.mean_loss(rival.F[: len(first)]):
            runs = [racer.run, *(self.workers(jobs[1:]) if jobs[1:] else [])]
            self._add(StageId(racer.name, 0), jobs[0].stage, runs)

    def evaluate(
        self, name: str, stage: Stage, parent: Candidate | None = None, whole: Layers | None = None
    ) -> Candidate:
        """Train one stage on every fold, from `parent`. On all the rows it found `whole`."""
        self._evaluate({StageId(name, 0): (stage, parent)})
        self.candidates[-1] = replace(self.candidates[-1], whole=whole)
        return self.candidates[-1]

    def _evaluate(self, requests: dict[StageId, Request]) -> list[Candidate]:
        jobs = [job for key, request in requests.items() for job in self._jobs(key, *request)]
        trained, folds = iter(self.workers(jobs)), self.out_of_fold.folds
        return [
            self._add(stage_id, stage, [next(trained) for _ in folds])
            for stage_id, (stage, _) in requests.items()
        ]

    def _jobs(self, stage_id: StageId, stage: Stage, parent: Candidate | None) -> list[Job]:
        folds = self.out_of_fold.folds
        starts = parent.layers if parent else [None] * len(folds)
        return [
            Job(stage, start, fold.train, stage_id.seed(self.seed, k), self.config)
            for k, (fold, start) in enumerate(zip(folds, starts, strict=True))
        ]

    def _add(self, stage_id: StageId, stage: Stage, runs: list[SolverResult]) -> Candidate:
        self.candidates.append(self.out_of_fold.candidate(stage_id, stage, runs))
        return self.candidates[-1]
