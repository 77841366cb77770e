"""The choice of logarithms, for ``log_features="auto"`` and ``log_target="auto"``.

Only a column that stays clear of zero may be logged. A cheap proxy proposes sets of such columns,
and whole fits on the same folds decide among them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fewdim import _progress
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.learning import with_logarithms
from fewdim._fit.checked_rows import EncodedRows
from fewdim._fit.dataset import distinct_rows, mean_and_spread
from fewdim._fit.fit import FitResult, TrainingSet
from fewdim._fit.logarithms.proxy import Proxy, Trial
from fewdim._math.arrays import Array
from fewdim._model.likelihood import likelihood_of
from fewdim._model.numeric import HeldOut
from fewdim._process_state import one_thread

# Zero must lie farther below the least value than the next k values reach above it, which a uniform
# from zero does once in 2^k columns. This is k.
LOW_VALUES = 4

# Over a range of less than this factor, a logarithm is a straight line to within 1% of the range.
LEAST_RANGE = 1.08

# If values thin out upward over decades, a new one is positive however low it is. Then the spread
# is more than this many times a lognormal fit's slope; it is 0.8 times for a uniform from zero.
SKEWED = 1.15

# Unless they are rounded, as counts are, with zero a few steps away. Then zero must still be
# this share of that reach away.
ROUNDED_STEPS, ROUNDED_SHARE = 10, 0.4


def stay_positive(table: Array, judged: Array) -> Array:
    """(d,): the columns of `table` whose next value is not plausibly zero or less.

    Every row must be positive or NaN, and the rows `judged` give the shape of the low end.
    """
    return np.array(
        [
            positive and _clears_zero(table[judged, at].astype(np.float64))
            for at, positive in enumerate(are_positive(table, judged))
        ],
        dtype=bool,
    )


def are_positive(table: Array, judged: Array) -> Array:
    """(d,): the positive columns that a logarithm would bend, which takes over two values."""
    sample = table[judged]
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    found = (low > 0) & (high > LEAST_RANGE * low) & ((sample > low) & (sample < high)).any(axis=0)
    return np.asarray(found & (np.fmin.reduce(table) > 0) if found.any() else found)


def _clears_zero(values: Array) -> bool:
    x = np.sort(values[~np.isnan(values)])
    reach = x[: LOW_VALUES + 1][-1] - x[0]
    if x[0] > reach:
        return True
    steps, logs = np.diff(x), np.log(x)
    if x[0] < ROUNDED_STEPS * steps[steps > 0].min() and x[0] < ROUNDED_SHARE * reach:
        return False
    return bool(np.std(x / x[-1]) > SKEWED * np.exp(logs.mean() - logs[-1]) * logs.std())


# With fewer distinct rows, any difference between two errors is luck.
FEWEST_ROWS = 10

# An input matters if its activity is this many times error / n, which fitted noise would give it.
MATTERS = 10

# The most active inputs are tried one by one. The others follow the start: all, or none.
TRIED_INPUTS, SWEEPS = 16, 2

# One input changes its scale only if that leaves at most this share of the error.
STEP_GAIN = 0.93

# Limits on a set's error in the proxy, over that of the columns as given. Whole fits of power laws
# have gained tenfold where the proxy lost fourfold on a table that it fitted well, with an error
# under the last number, and threefold where it tied on one that it did not. Any other set has only
# the proxy's word for it.
HOPELESS, TIED, PROMISING, WELL_FITTED = 5, 1.2, 0.7, 0.1

# Under this ratio, on at least this many rows, the columns as given are not even fitted.
DECISIVE, DECISIVE_ROWS = 0.2, 50


def proxy_for(
    encoder: Encoder,
    values: Array,
    Y: Array,
    weights: Array,
    judged: Array,
    *,
    n_rows: int,
    inputs: bool,
    targets: bool,
) -> Proxy | None:
    """A proxy on up to `n_rows` of the rows `judged`, or None if there is nothing to choose.

    `values` and Y (n, outputs) are on the scale of `encoder`, whose own logarithms stay.
    `inputs` and `targets` say which of the two may be given more.
    """
    # Neither a row left out nor a column's low end may be judged by twins, so each counts once.
    distinct = distinct_rows(values[judged], [Y[judged]], weights[judged])
    firsts = np.unique(distinct.same_inputs, return_index=True)[1]
    rows, merged = judged[distinct.rows[firsts]], np.add.reduceat(distinct.merged(), firsts)
    if len(rows) < FEWEST_ROWS:
        return None
    open_inputs, open_targets = np.zeros(values.shape[1], bool), np.zeros(Y.shape[1], bool)
    if inputs:
        plain = [not (c.log or c.levels) for c in encoder.inputs for _ in c.encoded_names]
        open_inputs = stay_positive(values, rows) & plain
    if targets:
        open_targets = are_positive(Y, rows) & [not column.log_link for column in encoder.targets]
    if not open_inputs.any() and not open_targets.any():
        return None
    chosen = np.random.default_rng(0).permutation(len(rows))[:n_rows]
    X, Y = (A[rows[chosen]].astype(np.float64) for A in (values, Y))
    return Proxy(X, Y, merged[chosen], open_inputs, open_targets)


def that_matter(activity: Array, error: float, n: int) -> Array:
    """The inputs with more activity than a fit to n rows with this error would give by chance."""
    return np.asarray(activity > MATTERS * error / n)


def proposals(proxy: Proxy) -> list[Trial | None]:
    """The sets of logarithms that deserve a whole fit. None stands for the columns as given.

    They are the power law's, the one that the proxy fits best, and the outputs' alone if that makes
    them sums of one function of each input. The proxy cannot see that a power law has few
    directions, so that set need only have a chance. An input is logged only if it matters.
    """
    none = np.zeros_like(proxy.open_inputs)
    plain = proxy.fitted(none, allowance=0)
    starts = [proxy.fitted(none)] if proxy.open_targets.any() else [plain]
    limits, chance = [], plain.error * (HOPELESS if plain.error < WELL_FITTED else TIED)
    if proxy.open_inputs.any():
        starts.append(proxy.fitted(proxy.open_inputs))
        limits.append((proxy.fitted(proxy.open_inputs, allowance=HOPELESS), chance))
    best = min((_refined(proxy, start) for start in starts), key=lambda trial: trial.error)
    limits.append((best, PROMISING * plain.error))
    if proxy.open_targets.any():
        limits.append((proxy.additive(plain, PROMISING), PROMISING * best.error))
    kept: dict[bytes, Trial] = {}
    for trial, limit in limits:
        inputs = trial.inputs & that_matter(trial.activity, trial.error, proxy.n)
        logs = np.r_[inputs, trial.targets]
        if logs.any() and trial.error < limit:
            kept[logs.tobytes()] = replace(trial, inputs=inputs, idle=trial.inputs & ~inputs)
    is_decided = proxy.n >= DECISIVE_ROWS and best.error < DECISIVE * plain.error
    trials: list[Trial | None] = [*sorted(kept.values(), key=lambda trial: trial.error)]
    return trials if trials and is_decided else [None, *trials]


def _refined(proxy: Proxy, best: Trial) -> Trial:
    """Change one input's scale at a time, for as long as that lowers the error."""
    if len(best.inputs) > proxy.n:  # among so many, any one input's gain is luck
        return best
    for _ in range(SWEEPS):
        start, order = best, np.argsort(-best.activity, kind="stable")
        tried = proxy.open_inputs & that_matter(best.activity, best.error, proxy.n)
        for at in order[tried[order]][:TRIED_INPUTS]:
            inputs = best.inputs ^ (np.arange(len(order)) == at)
            trial = proxy.trial(inputs, 1, best.relevances, best.settings)
            if trial.error < STEP_GAIN * best.error:
                best = trial
        if best is start:
            break
        best = proxy.fitted(best.inputs)
    return best


# The proxy's rows. Its time grows with their cube, and here is a small part of a whole fit's.
PROXY_ROWS = 250

# Logarithms must lower the held-out absolute error by this many standard errors of the difference.
# Squared errors have tails so heavy that a few rows would decide.
STANDARD_ERRORS = 2

# No further set is fitted once one leaves under this share of the variance.
NEGLIGIBLE = 1e-6

# The rows that a judgement of the whole table's shape rests on.
JUDGED_ROWS = 2000


def best_fit(
    given: EncodedRows, fit: Callable[[TrainingSet], FitResult]
) -> tuple[EncodedRows, FitResult]:
    """The fit of the columns as given, or a clearly better one with the logarithms left to it."""
    proxy = _proxy(given)
    with one_thread():
        trials = proposals(proxy) if proxy else [None]
    if len(trials) == 1:
        rows = _with_logarithms(given, trials[0]) if trials[0] else given
        return rows, fit(rows.data)

    fits: list[tuple[EncodedRows, FitResult]] = []
    least, given_errors = np.inf, None
    for number, trial in enumerate(trials):
        if trial and given_errors is not None:  # a whole fit knows better which inputs matter
            model = fits[0][1].model
            activity = model.activity.mean(axis=0)[: len(trial.inputs)]
            matter = that_matter(activity, 1 - model.loss_gain, model.n_distinct_rows)
            trial = replace(trial, inputs=trial.inputs | (trial.idle & matter))
        rows = _with_logarithms(given, trial) if trial else given
        with _progress.part(number, len(trials)):
            result = fit(replace(rows.data, full_table=None))
        with np.errstate(over="ignore", invalid="ignore"):  # exp can turn a miss into infinity
            errors = row_errors(rows, result.held_out)
            error = float(result.held_out.weights @ errors)
            if not fits or (error < least and _wins(errors, given_errors, result.held_out)):
                fits.append((rows, result))
                least = error
        given_errors = given_errors if trial else errors
        if least < NEGLIGIBLE:
            break
    best = fits[-1]
    # Of a streamed table the sample decides, and only the winner is trained on all the rows.
    return (best[0], fit(best[0].data)) if given.data.full_table else best


def _wins(errors: Array, given_errors: Array | None, held_out: HeldOut) -> bool:
    """Whether these squared errors are clearly under those of the columns as given, if any."""
    if given_errors is None:
        return True
    changes = np.sqrt(errors) - np.sqrt(given_errors)
    change = held_out.weights @ changes
    terms = np.bincount(held_out.clusters, held_out.weights * (changes - change))
    return bool(change < -STANDARD_ERRORS * np.linalg.norm(terms))


def _proxy(given: EncodedRows) -> Proxy | None:
    rows = given.rows
    if not rows.chooses_logarithms:
        return None
    return proxy_for(
        given.encoder,
        rows.values,
        given.data.Y.reshape(len(rows.values), -1),
        rows.weights,
        judged_rows(rows.weights),
        n_rows=PROXY_ROWS,
        inputs=rows.auto_inputs,
        targets=rows.auto_targets,
    )


def judged_rows(weights: Array) -> Array:
    """Some of the rows that have weight, in their order. Even steps could alias with a grid."""
    used = np.flatnonzero(weights > 0)
    size = min(len(used), JUDGED_ROWS)
    return np.sort(np.random.default_rng(0).choice(used, size, replace=False, shuffle=False))


def _with_logarithms(given: EncodedRows, trial: Trial) -> EncodedRows:
    """The same rows with more logarithms, which a fit will split into the same folds."""
    encoder, values = with_logarithms(
        given.encoder, given.rows.values, given.rows.weights, trial.inputs, trial.targets
    )
    rows = replace(given.rows, values=values)
    new = EncodedRows.of(encoder, rows, given.Y, given.groups, given.gradients)
    return replace(new, data=replace(new.data, ordered_as=given.data))


def row_errors(given: EncodedRows, held_out: HeldOut) -> Array:
    """Each held-out row's squared error over the variance, in Y's units, over all outputs."""
    Y = given.Y.reshape(len(given.Y), -1)
    spread = mean_and_spread(Y, held_out.rows, held_out.weights)[1]
    predictions = likelihood_of(given.encoder.targets).inverse_link(held_out.predictions)
    residuals = predictions - Y[held_out.rows]
    return np.asarray(np.square(residuals / np.where(spread > 0, spread, np.inf)).sum(axis=1))
