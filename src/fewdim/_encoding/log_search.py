"""Which sets of logarithms are worth a whole fit, by the proxy's errors."""

from dataclasses import replace

import numpy as np

from fewdim._encoding.encoder import Encoder
from fewdim._encoding.log_domain import are_positive, stay_positive
from fewdim._encoding.log_proxy import Proxy, Trial
from fewdim._math.arrays import Array
from fewdim._selection.rows import distinct_rows

# With fewer distinct rows, any difference between two errors is luck.
FEWEST_ROWS = 10

# An input matters if its activity is this many times error / n, which fitted noise would give it.
MATTERS = 10

# The most active inputs are tried one by one. The others follow the start: all, or none.
TRIED_INPUTS, SWEEPS = 16, 2

# One input changes its scale only if that leaves at most this share of the error.
STEP_GAIN = 0.93

# A set whose error is this many times that of the columns as given gets no whole fit. Nor does a
# second set that is this far behind the first.
HOPELESS, FAR_BEHIND = 1.1, 3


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
    open_inputs = np.array(
        [inputs and not (c.log or c.levels) for c in encoder.inputs for _ in c.encoded_names]
    )
    open_targets = np.zeros(Y.shape[1], dtype=bool)
    if inputs:
        open_inputs &= stay_positive(values, judged)
    if targets:
        open_targets = are_positive(Y, judged) & [not column.log for column in encoder.targets]
    if not open_inputs.any() and not open_targets.any():
        return None
    X, Y = values[judged].astype(np.float64), Y[judged].astype(np.float64)
    # A row left out must not be predicted from its twin, so each setting of the inputs counts once.
    distinct = distinct_rows(X, [Y], weights[judged])
    firsts = np.unique(distinct.same_inputs, return_index=True)[1]
    if len(firsts) < FEWEST_ROWS:
        return None
    chosen = np.random.default_rng(0).permutation(len(firsts))[:n_rows]
    rows, merged = distinct.rows[firsts[chosen]], np.add.reduceat(distinct.merged(), firsts)
    return Proxy(X[rows], Y[rows], merged[chosen], open_inputs, open_targets)


def as_given(proxy: Proxy) -> Trial:
    return proxy.fitted(np.zeros_like(proxy.open_inputs), np.zeros_like(proxy.open_targets))


def starts(proxy: Proxy) -> list[Trial]:
    """The logarithms of all inputs and of none. A power law shows only when all are taken."""
    none = np.zeros_like(proxy.open_inputs)
    return [
        proxy.fitted(logs) for logs in [none] + [proxy.open_inputs] * bool(proxy.open_inputs.any())
    ]


def without_idle(proxy: Proxy, trial: Trial) -> Trial:
    """`trial` without the logarithms of inputs that do not matter."""
    return replace(trial, inputs=trial.inputs & _matter(proxy, trial))


def proposals(proxy: Proxy) -> list[Trial]:
    """At most two different sets of logarithms, the likelier first."""
    limit = HOPELESS * as_given(proxy).error
    trials = [_refined(proxy, start) for start in starts(proxy)]
    kept: dict[bytes, Trial] = {}
    for trial in sorted(trials, key=lambda trial: trial.error):
        logs = np.r_[trial.inputs, trial.targets]
        if logs.any() and trial.error < limit:
            kept.setdefault(logs.tobytes(), trial)
            limit = min(limit, FAR_BEHIND * trial.error)
    return list(kept.values())


def _refined(proxy: Proxy, best: Trial) -> Trial:
    """Change one input's scale at a time, for as long as that lowers the error."""
    for _ in range(SWEEPS):
        start, order = best, np.argsort(-best.activity, kind="stable")
        for at in order[(proxy.open_inputs & _matter(proxy, best))[order]][:TRIED_INPUTS]:
            inputs = best.inputs ^ (np.arange(len(order)) == at)
            trial = proxy.trial(inputs, None, best.relevances, best.settings)
            if trial.error < STEP_GAIN * best.error:
                best = trial
        if best is start:
            break
        best = proxy.fitted(best.inputs)
    return without_idle(proxy, best)


def _matter(proxy: Proxy, trial: Trial) -> Array:
    return np.asarray(trial.activity > MATTERS * trial.error / proxy.n)
