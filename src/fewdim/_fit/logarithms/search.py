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
# from zero does once in 2^k columns. k is a quarter of the rows, within these limits.
LOW_VALUES = (6, 10)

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
    """(d,): the positive columns with over two values. With fewer, a logarithm changes nothing."""
    sample = table[judged]
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    found = (low > 0) & ((sample > low) & (sample < high)).any(axis=0)
    return np.asarray(found & (np.fmin.reduce(table) > 0) if found.any() else found)


def _clears_zero(values: Array) -> bool:
    x = np.sort(values[~np.isnan(values)])
    fewest, most = LOW_VALUES
    reach = x[: min(max(len(x) // 4, fewest), most) + 1][-1] - x[0]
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

# Limits on a set's error over that of the columns as given. Whole fits of power laws have gained
# tenfold where the proxy lost fourfold. Any other set has only the proxy's word for it.
HOPELESS, PROMISING = 5, 0.9

#: The most sets that `proposals` gives.
MOST_PROPOSALS = 2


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


def as_given(proxy: Proxy) -> Trial:
    return proxy.fitted(np.zeros_like(proxy.open_inputs), allowance=0)


def starts(proxy: Proxy) -> list[Trial]:
    """The logarithms of no input, and of all. A power law shows only when all are taken."""
    none = proxy.fitted(np.zeros_like(proxy.open_inputs))
    return [none, proxy.fitted(proxy.open_inputs)] if proxy.open_inputs.any() else [none]


def that_matter(activity: Array, error: float, n: int) -> Array:
    """The inputs with more activity than a fit to n rows with this error would give by chance."""
    return np.asarray(activity > MATTERS * error / n)


def proposals(proxy: Proxy, known_to_matter: Array) -> list[Trial]:
    """At most two sets of logarithms: the power law's, and the one that the proxy fits best.

    The proxy cannot see that a power law has few directions, so that set need only have a chance.
    An input is logged only if it matters to the proxy, or is `known_to_matter` (d,).
    """
    error = as_given(proxy).error
    power_law = proxy.fitted(proxy.open_inputs, allowance=HOPELESS)
    best = min((_refined(proxy, start) for start in starts(proxy)), key=lambda trial: trial.error)
    kept: dict[bytes, Trial] = {}
    for trial, limit in ((power_law, HOPELESS), (best, PROMISING)):
        inputs = trial.inputs & (
            known_to_matter | that_matter(trial.activity, trial.error, proxy.n)
        )
        logs = np.r_[inputs, trial.targets]
        if logs.any() and trial.error < limit * error:
            kept[logs.tobytes()] = replace(trial, inputs=inputs)
    return list(kept.values())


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

# Logarithms must lower the held-out error by this many standard errors of the difference.
STANDARD_ERRORS = 1

# The rows that a judgement of the whole table's shape rests on.
JUDGED_ROWS = 2000


def best_fit(
    given: EncodedRows, fit: Callable[[TrainingSet], FitResult]
) -> tuple[EncodedRows, FitResult]:
    """The fit of the columns as given, or a clearly better one with the logarithms left to it."""
    if (proxy := _proxy(given)) is None:
        return given, fit(given.data)
    with _progress.part(0, MOST_PROPOSALS + 1):
        first = fit(replace(given.data, full_table=None))
    activity = first.model.activity.mean(axis=0)[: len(proxy.open_inputs)]
    matter = that_matter(activity, 1 - first.model.loss_gain, first.model.n_distinct_rows)
    with one_thread():
        trials = proposals(proxy, matter)

    held_out, given_errors = first.held_out, _row_errors(given, first.held_out)
    best, least = (given, first), 0.0
    for number, trial in enumerate(trials, 1):
        logged = _with_logarithms(given, trial)
        with _progress.part(number, len(trials) + 1):
            result = fit(replace(logged.data, full_table=None))
        with np.errstate(over="ignore", invalid="ignore"):  # exp can turn a miss into infinity
            changes = _row_errors(logged, result.held_out) - given_errors
            change = held_out.weights @ changes
            terms = np.bincount(held_out.clusters, held_out.weights * (changes - change))
            if change < least and change < -STANDARD_ERRORS * np.linalg.norm(terms):
                best, least = (logged, result), change
    # Of a streamed table the sample decides, and only the winner is trained on all the rows.
    return (best[0], fit(best[0].data)) if given.data.full_table else best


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


def _row_errors(given: EncodedRows, held_out: HeldOut) -> Array:
    """Each held-out row's squared error over the variance, in Y's units, over all outputs."""
    Y = given.Y.reshape(len(given.Y), -1)
    spread = mean_and_spread(Y, held_out.rows, held_out.weights)[1]
    predictions = likelihood_of(given.encoder.targets).inverse_link(held_out.predictions)
    residuals = predictions - Y[held_out.rows]
    return np.asarray(np.square(residuals / np.where(spread > 0, spread, np.inf)).sum(axis=1))
