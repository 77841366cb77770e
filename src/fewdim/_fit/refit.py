"""Train the ensemble's members on every row, and average them."""

from dataclasses import replace
from math import ceil, isnan, sqrt

from fewdim._fit.config import Options, SearchConfig
from fewdim._fit.ensemble import Ensemble, average
from fewdim._fit.projection import PROJECTION_TOLERANCE, SubspaceProjector
from fewdim._fit.validation import Candidate
from fewdim._fit.workers import Workers
from fewdim._math.network import Network
from fewdim._solvers.backprop import objective_and_gradient
from fewdim._solvers.layers import Layers, SolverResult
from fewdim._solvers.passes import fit_line_on_full_table, train_on_full_table
from fewdim._solvers.problem import FullTable, Sample
from fewdim._solvers.train import Job, Stage

# A ReLU network is regrown for as long as that lowers its objective by this fraction.
REGROWTH_GAIN = 0.01
# A refit whose objective is over this multiple of the member's best is in a poor local minimum.
POOR_MINIMUM_RATIO = 1.25
# The steps of the refit on over twice `max_train_rows`. From the search's estimate, a few Newton
# steps gain all that the further rows offer.
LARGE_REFIT_STEPS = 2


def refit(
    ensemble: Ensemble,
    sample: Sample,
    searched_rows: int,
    options: Options,
    workers: Workers,
    seed: int,
) -> Network:
    """Train the ensemble further on `sample`, from networks that saw `searched_rows` rows."""
    config, jobs = options.config, []
    for place, (member, weight) in enumerate(ensemble.items()):
        stage, n_folds = _stage(member, sample, searched_rows, options), len(member.layers)
        count = min(ceil(config.refit_starts * config.ensemble_size * weight), n_folds)
        count = count if stage.kind == "trained" else 1  # only starts of those differ much
        # Members start from different folds, so that together they draw on all of them.
        folds = [(place + k) % n_folds for k in range(count)]
        stage_id = member.id._replace(path=f"refit {member.id.path}")
        # What cheap runs teach is fitted afresh, and a link goes on from what all the rows gave.
        starts = [None if stage.lesson else member.whole or member.layers[k] for k in folds]
        seeds = [stage_id.seed(seed, k) for k in folds]
        jobs.append(
            [Job(stage, s, sample, own, config) for s, own in zip(starts, seeds, strict=True)]
        )
    flat = [job for member_jobs in jobs for job in member_jobs]
    trained = iter(_regrown(flat, workers(flat), workers, config))

    parts, weights = [], []
    for member_jobs, weight in zip(jobs, ensemble.values(), strict=True):
        runs = _without_poor_minima([next(trained) for _ in member_jobs], sample)
        if sample.full_table:  # passes are too costly for more than the best start
            best = min(runs, key=lambda run: run.objective).layers
            runs = [_in_passes(best, member_jobs[0].stage, sample, sample.full_table, options)]
        parts += runs
        weights += [weight / len(runs)] * len(runs)
    network = average([part.layers for part in parts], weights)
    if options.rank:  # a rank that the search chose has survived projection on the held-out rows
        singles, loss = [part.layers.network() for part in parts], next(iter(ensemble)).loss
        network = _best_at_rank(network, singles, options.rank, loss, sample, config)
    return network


def _regrown(
    jobs: list[Job], runs: list[SolverResult], workers: Workers, config: SearchConfig
) -> list[SolverResult]:
    """Give each ReLU network new units, again and again, for as long as its objective falls.

    A kink cannot slide past a row, so one that a fold's rows misplaced has to be replaced.
    """
    active = [k for k, job in enumerate(jobs) if job.stage.kind == "trained"]
    active = [k for k in active if not jobs[k].stage.hyper.softness and runs[k].objective > 0]
    for turn in range(config.regrowths):
        if not active:
            break
        again = [
            replace(
                jobs[k],
                stage=replace(jobs[k].stage, add_units=True),
                start=runs[k].layers,
                seed=(*jobs[k].seed, turn),
            )
            for k in active
        ]
        gains = {}
        for k, run in zip(active, workers(again), strict=True):
            gains[k] = 1 - run.objective / runs[k].objective
            runs[k] = run if gains[k] > 0 else runs[k]
        active = [k for k in active if gains[k] > REGROWTH_GAIN]
    return runs


def _in_passes(
    start: Layers, stage: Stage, sample: Sample, full_table: FullTable, options: Options
) -> SolverResult:
    """Go on from the sample to the streamed table that it stands for."""
    if stage.kind == "linear":
        return fit_line_on_full_table(start, sample, full_table)
    alpha = options.alpha or stage.hyper.alpha * sqrt(len(sample) / full_table.n_rows)
    start = start.reparametrized(replace(stage.hyper, alpha=alpha))
    return train_on_full_table(start, sample, full_table, options.config)


def _stage(member: Candidate, sample: Sample, searched_rows: int, options: Options) -> Stage:
    config, n_rows = options.config, len(sample)
    large = n_rows > 2 * config.max_train_rows and not sample.full_table
    steps = LARGE_REFIT_STEPS if large else 2 * config.steps_for(member.hyper)
    # The penalty has to outweigh the noise in the loss's gradient, which falls as 1 / sqrt(n).
    alpha = options.alpha or member.hyper.alpha * sqrt(searched_rows / n_rows)
    hyper, stage = replace(member.hyper, alpha=alpha), member.stage
    # A link has been searched for on all the rows already, but kinks have not.
    plan = replace(
        stage.plan, budget=stage.plan.budget * (stage.kind == "kinks"), hops=config.kink_hops
    )
    return replace(
        stage,
        hyper=hyper,
        steps=steps,
        plan=plan,
        perturbation=0.0,
        add_units=False,
        add_direction=False,
    )


def _without_poor_minima(runs: list[SolverResult], sample: Sample) -> list[SolverResult]:
    if len(runs) == 1:
        return runs
    values = [run.objective for run in runs]
    if any(map(isnan, values)):
        values = [objective_and_gradient(run.layers, sample)[0] for run in runs]
    limit = POOR_MINIMUM_RATIO * min(values)
    return [run for run, value in zip(runs, values, strict=True) if value <= limit]


def _best_at_rank(
    mean: Network,
    parts: list[Network],
    rank: int,
    loss: float,
    sample: Sample,
    config: SearchConfig,
) -> Network:
    """The mean, or one of its parts if projecting it to `rank` costs much beside its held-out loss.

    At a rank that is too low the parts may differ in subspace, and no projection keeps them all.
    """
    rows = sample.subsample(config.projection_rows)

    def projected_loss(network: Network) -> float:
        return rows.mean_loss(SubspaceProjector(network, rows, config).predict(rank, rows.X))

    cost = projected_loss(mean) - rows.mean_loss(mean.predict(rows.X))
    return min([mean, *parts], key=projected_loss) if cost > PROJECTION_TOLERANCE * loss else mean
