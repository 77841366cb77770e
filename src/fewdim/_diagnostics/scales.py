"""Columns that would fit much better as logarithms."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

from fewdim._diagnostics.observed import Observed
from fewdim._fit.clusters import evenly
from fewdim._fit.logarithms.search import as_given, proxy_for, starts, that_matter
from fewdim._model.finding import Finding
from fewdim._model.numeric import NumericModel
from fewdim._process_state import one_thread
from fewdim._text.wording import named

# The proxy's rows, few enough that every fit can afford it. It can show nothing with more inputs.
PROXY_ROWS = 100

# It tries at most this many outputs, which stand for the others.
PROXY_OUTPUTS = 256

# Logarithms must leave at most this share of the proxy's error.
OF_PROXY = 1 / 3

# On smooth functions, a whole fit has some tens of times less error than the proxy. If the proxy
# with logarithms is more than this many times behind the fit without them, little is to be won.
OF_FIT = 10

# A fit that misses less than this share of the variance needs no advice.
NEGLIGIBLE = 1e-6


def helpful_logarithms(observed: Observed, numeric: NumericModel) -> Iterator[Finding]:
    """A finding on the columns whose logarithms, taken together, cut the proxy's error."""
    own_error = 1 - numeric.loss_gain
    if own_error < NEGLIGIBLE or observed.values.shape[1] > PROXY_ROWS or observed.has_counts:
        return
    encoder, Y, names = observed.encoder, observed.Y, observed.target_names
    if len(encoder.targets) > PROXY_OUTPUTS:
        tried = evenly(len(encoder.targets), PROXY_OUTPUTS)
        encoder = replace(encoder, targets=tuple(encoder.targets[at] for at in tried))
        Y, names = Y[:, tried], [names[at] for at in tried]
    with one_thread():
        proxy = proxy_for(
            encoder,
            observed.values,
            Y,
            observed.weights,
            observed.judged,
            n_rows=PROXY_ROWS,
            inputs=True,
            targets=not observed.is_classification,
        )
        if proxy is None:
            return
        best = min(starts(proxy), key=lambda trial: trial.error)
        logged = best.inputs & that_matter(best.activity, best.error, proxy.n)
        names = list(compress(names, best.targets))
        inputs = [(column.name, at) for column, at in observed.numeric_inputs() if logged[at]]
        names += [name for name, at in sorted(inputs, key=lambda pair: -best.activity[pair[1]])]
        if not names or best.error > OF_FIT * own_error:
            return
        share = best.error / as_given(proxy).error
    if share <= OF_PROXY:
        wanted = {"log_features": logged.any(), "log_target": best.targets.any()}
        arguments = [f'{name}="auto"' for name in wanted if wanted[name]]
        yield Finding(
            "log_scale",
            f"With the logarithm{'s' * (len(names) > 1)} of {named(names)}, a quick trial had "
            f"{float(f'{1 / share:.2g}'):,.0f} times less squared error. Try --log auto, which in "
            f"Python is {' and '.join(arguments)}.",
            columns=tuple(names),
        )
