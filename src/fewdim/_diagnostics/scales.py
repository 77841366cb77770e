"""Columns that would fit much better as logarithms."""

from collections.abc import Iterator

from fewdim._diagnostics.finding import Finding
from fewdim._diagnostics.observed import Observed
from fewdim._encoding.log_search import as_given, proxy_for, starts, without_idle
from fewdim._selection.model import NumericModel
from fewdim._selection.process_state import one_thread
from fewdim._text.wording import named

# The proxy's rows, few enough that every fit can afford it. It can show nothing with more inputs.
PROXY_ROWS = 100

# Logarithms must leave at most these shares of the proxy's error, and of the fit's own.
OF_PROXY, OF_FIT = 1 / 3, 1 / 2

# A fit that misses less than this share of the variance needs no advice.
NEGLIGIBLE = 1e-6


def helpful_logarithms(observed: Observed, numeric: NumericModel) -> Iterator[Finding]:
    """A finding on the columns whose logarithms, taken together, cut the proxy's error."""
    own_error = 1 - numeric.loss_gain
    if own_error < NEGLIGIBLE or observed.values.shape[1] > PROXY_ROWS:
        return
    with one_thread():
        proxy = proxy_for(
            observed.encoder,
            observed.values,
            observed.Y,
            observed.weights,
            observed.judged,
            n_rows=PROXY_ROWS,
            inputs=True,
            targets=not observed.is_classification,
        )
        if proxy is None:
            return
        best = without_idle(proxy, min(starts(proxy), key=lambda trial: trial.error))
        names = [column.name for column, at in observed.numeric_targets() if best.targets[at]]
        inputs = [(column.name, at) for column, at in observed.numeric_inputs() if best.inputs[at]]
        names += [name for name, at in sorted(inputs, key=lambda pair: -best.activity[pair[1]])]
        if not names or best.error > OF_FIT * own_error:
            return
        share = best.error / as_given(proxy).error
    if share <= OF_PROXY:
        arguments = ['log_features="auto"'] * bool(inputs) + ['log_target="auto"'] * bool(
            best.targets.any()
        )
        yield Finding(
            "log_scale",
            f"With the logarithm{'s' * (len(names) > 1)} of {named(names)}, a quick trial had "
            f"{float(f'{1 / share:.2g}'):,.0f} times less squared error. Try --log auto, which in "
            f"Python is {' and '.join(arguments)}.",
            columns=tuple(names),
        )
