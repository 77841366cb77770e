"""`calibrate`: the posterior of unknown inputs, and its checks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import qr
from scipy.sparse.csgraph import connected_components
from scipy.stats import chi2
from sklearn.exceptions import ConvergenceWarning

from fewdim._math.arrays import Array
from fewdim._model.fitted_surrogate import FittedSurrogate
from fewdim._questions.answers import (
    COLUMNS,
    COVERAGE,
    REPLICATES,
    ranged,
    regressor_of,
    standard_error,
    warn,
    warn_of_extrapolation,
)
from fewdim._questions.calibration.measurements import Measurements, Residuals, unknown_part
from fewdim._sampling.particles import (
    Particles,
    differential_evolution,
    fitted_crank_nicolson,
    r_hat,
)
from fewdim._space.domain import Domain
from fewdim._space.space import Space, domain_of, seed_from
from fewdim._text.wording import named

# The particles of one population, and the times that they are recorded at the end.
SIZE, RECORDS = 128, 4
SAMPLES = REPLICATES * SIZE * RECORDS
# The most times that the particles are moved in one step.
SWEEPS = 12
# The model's error is averaged over this many particles, and taken anew up to this many times as
# they close in.
PROBES, ROUNDS = 8, 4
# The greatest R-hat that passes. Above it, the sample is worth under 80 independent ones.
AGREEMENT = 1.05
# A best fit is poor if noise and the model's error give a worse one with less than this chance.
UNLIKELY = 1e-4
# The rows that are checked for extrapolation.
CHECKED = 1024
# A slope is a difference over this much of the prior's probability, to each side.
STEP = 0.01
# A direction with less of the prior's variance than this is held by an equality.
HELD = 1e-9
# This is added to a standard deviation that divides, since a held input has none.
LEAST_SPREAD = HELD**3
# A direction is determined after all if the posterior has under this share of the prior's spread.
NARROWED = 0.25
# An input with a smaller weight than this in a direction is not named as part of it.
NOTABLE = 0.2

Whitener = Callable[[Array], Array]


@dataclass(frozen=True, repr=False, eq=False)
class Calibration:
    """What `calibrate` found.

    Attributes
    ----------
    samples : DataFrame
        4,096 rows that follow the posterior, with a column for each unknown input.
    summary : DataFrame
        For each unknown input, the median as ``estimate``, and the ``lower`` and ``upper`` ends of
        the central 90%. A choice has a row such as ``alloy=tin`` for the chance of each value.
    undetermined : DataFrame
        A row for each direction in which the measurements say less than the space does, at a
        typical sample. It has length 1 in standard deviations of the space, and no choices.
    """

    samples: pd.DataFrame
    summary: pd.DataFrame
    undetermined: pd.DataFrame

    def __repr__(self) -> str:
        return f"Calibration\n{self.summary}"


def calibrate(
    model: Any,
    space: Space,
    measurements: pd.DataFrame,
    noise: Any,
    *,
    output: str | int | None = None,
    random_state: Any = None,
) -> Calibration:
    """Which values of the unknown inputs fit measurements of the outputs.

    The posterior includes the model's own error. A `DataWarning` says if no values fit, if some
    cannot be determined, or if the model extrapolates there. scikit-learn's ``ConvergenceWarning``
    says if independent runs of the sampler disagree.

    Parameters
    ----------
    model : fitted MultiIndexRegressor
    space : Space
        The prior. Its inputs that are not fixed, and that `measurements` has no column for, are
        the unknown ones. They have one value for all the measurements.
    measurements : DataFrame
        A row for each measurement, with the known inputs and the outputs, by name. NaN is an
        output that was not measured. Outputs that were fitted without names are ``y``, or ``y_1``,
        ``y_2`` and so on. If no column names an output, those that are not inputs count in order.
    noise : float, list or dict
        The standard deviation of a measurement in the output's own units, or one for each output.
    output : str or int, optional
        The one output to use. By default, all that `measurements` has.
    random_state : int, numpy.random.Generator or None
    """
    fitted, whole = regressor_of(model), domain_of(space)
    rng = np.random.default_rng(seed_from(random_state))
    measured = Measurements.match(model, whole, measurements, noise, output)
    domain = unknown_part(whole, measured.settings)
    surrogate = FittedSurrogate(fitted, domain, measured.outputs, seed_from(rng))
    residuals = Residuals(surrogate, measured)
    prior = np.vstack([domain.draw(SIZE, rng) for _ in range(REPLICATES)])
    surrogate.try_single_precision(residuals.rows(prior[:PROBES]))

    particles, whiten = _annealed(residuals, prior, rng)
    records = _recorded(particles)
    U = rng.permutation(np.vstack(list(records)))

    _check_convergence(records, domain)
    _check_fit(whiten(particles.measured))
    X = residuals.rows(U[: max(CHECKED // len(measured.values), PROBES)])
    warn_of_extrapolation(fitted.extrapolates(X).mean(), "in {} of the cases that fit")
    directions = undetermined(lambda U: whiten(residuals(U)), domain, prior, U)
    if len(directions):
        warn(_in_words(directions))
    return Calibration(domain.from_unit(U)[domain.names], _summary(records, domain), directions)


def _annealed(
    residuals: Residuals, prior: Array, rng: np.random.Generator
) -> tuple[Particles, Whitener]:
    """Particles that follow the posterior, and the whitener for the model's error around them."""
    domain = residuals.surrogate.domain
    particles = Particles(
        prior,
        residuals,
        rng,
        sweeps=SWEEPS,
        moves=(fitted_crank_nicolson, differential_evolution),
        allowed=domain.meets_constraints,
        log_prior=domain.copula.log_density if domain.correlated else None,
        populations=REPLICATES,
    )
    whiten: Whitener = np.zeros_like
    for again in range(ROUNDS):
        old, whiten = whiten, residuals.whitener(rng.permutation(particles.U)[:PROBES])
        steps = list(particles.anneal(partial(_bridge, old, whiten)))
        if again and len(steps) == 1:
            break
    return particles, whiten


def _bridge(old: Whitener, new: Whitener, R: Array, t: float) -> Array:
    """The log-likelihood of residuals R, the share t of the way from one whitener to the next."""
    before, after = np.square([old(R), new(R)]).sum(axis=2)
    return np.asarray(-((1 - t) * before + t * after) / 2)


def _recorded(particles: Particles) -> Array:
    """(REPLICATES, RECORDS * SIZE, k) rows that follow the particles' density."""
    records = [particles.U]
    for _ in range(RECORDS - 1):
        particles.mix()
        records.append(particles.U)
    return np.hstack([U.reshape(REPLICATES, SIZE, -1) for U in records])


def _check_convergence(records: Array, domain: Domain) -> None:
    ratios = r_hat(records)
    if unsure := [name for name, r in zip(domain.names, ratios, strict=True) if r > AGREEMENT]:
        warn(
            f"The sampler has not converged: its runs disagree about {named(unsure)} (R-hat is "
            f"{ratios.max():.2f}, and should be under {AGREEMENT}). Fix or narrow the inputs that "
            "you know best.",
            ConvergenceWarning,
        )


def _check_fit(R: Array) -> None:
    misfit = np.square(R).sum(axis=1).min()
    if chi2.sf(misfit, R.shape[1]) < UNLIKELY:
        warn(
            f"No values in the space fit the measurements: the best miss them by "
            f"{np.sqrt(misfit / R.shape[1]):.3g} times what the noise and the model's error allow, "
            "so the ranges are too narrow. Check the noise, the units and the bounds."
        )


def _summary(records: Array, domain: Domain) -> pd.DataFrame:
    rows, levels = {}, [0.5, (1 - COVERAGE) / 2, (1 + COVERAGE) / 2]
    for item, u in zip(domain.free, np.moveaxis(records, 2, 0), strict=True):
        if item.kind != "choice":
            rows[item.name] = item.value(np.quantile(u, levels))
            continue
        for code, value in enumerate(item.values):
            shares = (item.value(u) == code).mean(axis=1)
            chance = ranged(shares.mean(), np.zeros(1), standard_error(shares))
            rows[f"{item.name}={value}"] = chance.clip(0, 1)
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="input"), COLUMNS)


def undetermined(
    residuals: Callable[[Array], Array], domain: Domain, prior: Array, posterior: Array
) -> pd.DataFrame:
    """A row for each direction that the measurements cannot see, at a typical posterior row.

    Let J be the slopes of the whitened residuals, for steps of one standard deviation of the prior.
    Along a singular vector of J with the value s, the measurements divide the prior's spread by
    ``sqrt(1 + s^2)``. So where s is under 1, they say less than the prior did. Slopes do not show
    what curvature or a bound determines, so the posterior must be wide there too.

    Both samples are (n, k). A choice has no direction, and is left out.
    """
    inputs = np.flatnonzero(~domain.unordered & (np.ptp(prior, axis=0) > 0))
    names = [domain.names[at] for at in inputs]
    if not names:
        return pd.DataFrame()

    def places(U: Array) -> Array:
        logged = [item.kind == "log" for item in domain.free]
        return np.where(logged, U, domain.values(U))[:, inputs]

    offsets = (posterior - np.median(posterior, axis=0)) / (posterior.std(axis=0) + LEAST_SPREAD)
    u = posterior[np.square(offsets).sum(axis=1).argmin()]
    counts = np.array([item.count for item in domain.free])
    steps = np.diag(np.maximum(STEP, 1 / counts))[inputs]
    above, below, sample = (u + steps).clip(0, 1), (u - steps).clip(0, 1), places(prior)
    unit = sample.std(axis=0) + LEAST_SPREAD
    lengths = np.diagonal(places(above) - places(below)) / unit
    J = (residuals(above) - residuals(below)).T / np.where(lengths > 0, lengths, np.inf)
    correlation = np.atleast_2d(np.corrcoef(sample.T)) if domain.dependent else np.eye(len(names))
    variances, axes = np.linalg.eigh(np.nan_to_num(correlation))
    L = axes[:, variances > HELD] * np.sqrt(variances[variances > HELD])
    # The rows of zeros complete the basis when there are fewer measurements than inputs.
    _, singular, Vt = np.linalg.svd(np.vstack([J @ L, 0 * L]), full_matrices=False)
    flat, found = Vt[singular < 1], places(posterior) / unit
    along = (found - found.mean(axis=0)) @ np.linalg.pinv(L).T @ flat.T
    left, turned = np.linalg.eigh(along.T @ along / len(along))
    return pd.DataFrame(_simplest(turned.T[left > NARROWED**2] @ flat @ L.T), columns=names)


def _simplest(V: Array) -> Array:
    """Unit rows with the span of V's, each with an input that the others leave alone."""
    if not len(V):
        return V
    pivots = np.sort(qr(V, mode="r", pivoting=True)[1][: len(V)])
    V = np.linalg.solve(V[:, pivots], V)
    return np.asarray(V / np.linalg.norm(V, axis=1, keepdims=True))


def _in_words(directions: pd.DataFrame) -> str:
    """What the directions leave open, as one or more sentences."""
    involved = (directions.abs() >= np.minimum(NOTABLE, directions.abs().max(axis=1).min())).values
    groups = connected_components(involved.T @ involved, directed=False)[1]
    alone, sentences = [], []
    for group in np.unique(groups[involved.any(axis=0)]):
        names = list(directions.columns[groups == group])
        if len(names) == 1:
            alone += names
        else:
            sentences.append(
                f"The measurements determine {named(names)} only in combination: a change in one "
                "can make up for a change in another."
            )
    if alone:
        sentences.insert(0, f"The measurements say less than the space does about {named(alone)}.")
    return " ".join(sentences)
