"""Train the chosen candidates on every row, and average them."""

from dataclasses import replace
from math import ceil, sqrt

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._selection.ensemble import Ensemble, average
from fewdim._selection.folds import MOST_TRAINING
from fewdim._selection.options import Options
from fewdim._selection.projection import ROWS, SubspaceProjector
from fewdim._selection.workers import Workers
from fewdim._solvers.backprop import objective_and_gradient
from fewdim._solvers.problem import Sample
from fewdim._solvers.result import StopReason
from fewdim._solvers.train import Job

# A candidate starts from more of its folds' networks the more it weighs: this many at weight 1,
# for each candidate that the blend may hold.
STARTS = 2.5
# A network whose objective is this much over its siblings' is in a poor minimum, and is left out.
POOR = 1.25
# An average is spoiled if a cut adds this share of the held-out loss to its training loss.
SPOILED = 0.1
# From the search's estimate, a few Newton steps over a huge table gain all that its rows offer.
HUGE_TABLE_STEPS = 2


def refit(
    ensemble: Ensemble,
    sample: Sample,
    searched_rows: int,
    options: Options,
    workers: Workers,
    seed: int,
) -> tuple[Network, tuple[StopReason, ...]]:
    """The blend, trained further on `sample`; or its best network, if a fixed rank spoils it."""
    steps = HUGE_TABLE_STEPS if len(sample) > 2 * MOST_TRAINING else 2 * options.effort.steps
    jobs = []
    for place, (candidate, weight) in enumerate(ensemble.items()):
        # The penalty has to outweigh the noise in the loss's gradient, which falls as 1 / sqrt(n).
        alpha = options.alpha or candidate.hyper.alpha * sqrt(searched_rows / len(sample))
        hyper, starts = replace(candidate.hyper, alpha=alpha), candidate.layers
        stage = replace(
            candidate.stage, hyper=hyper, steps=steps, perturbation=0, grow=False, widen=False
        )
        count = min(ceil(STARTS * options.effort.picks * weight), len(starts))
        jobs.append([
            Job(stage, starts[(place + k) % len(starts)], sample, (seed, place, k))
            for k in range(count)
        ])  # fmt: skip
    trained = iter(workers([job for siblings in jobs for job in siblings]))

    networks, weights, reasons = [], [], []
    for siblings, weight in zip(jobs, ensemble.values(), strict=True):
        runs = [next(trained) for _ in siblings]
        if len(runs) > 1:
            values = [objective_and_gradient(run.layers, sample)[0] for run in runs]
            runs = [
                run for run, value in zip(runs, values, strict=True) if value <= POOR * min(values)
            ]
        networks += [run.layers.network() for run in runs]
        reasons += [run.reason for run in runs]
        weights += [weight / len(runs)] * len(runs)
    whole = average(networks, weights)
    if not options.rank:
        return whole, tuple(reasons)
    # At a rank that is too low, the networks may differ in subspace, and no cut keeps them all. A
    # chosen rank has already passed that test on held-out rows, where the average predicts better.
    subset = sample.subsample(ROWS)

    def loss(F: Array) -> float:
        return float(subset.normalized_weights @ subset.dataset.loss.value(F, subset.Y))

    def cut_loss(network: Network) -> float:
        return loss(SubspaceProjector(network, subset).predict(options.rank or 0, subset.X))

    spoiled = cut_loss(whole) - loss(whole.predict(subset.X)) > SPOILED * next(iter(ensemble)).loss
    choices = [(whole, tuple(reasons))]
    if spoiled:
        choices += [(network, (reason,)) for network, reason in zip(networks, reasons, strict=True)]
    return min(choices, key=lambda choice: cut_loss(choice[0]))
