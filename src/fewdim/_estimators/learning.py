"""From an estimator's arguments and its encoded rows to a `FittedModel`."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from numbers import Integral

from fewdim import _progress
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.fingerprint import fingerprint, row_hashes, sketch
from fewdim._data.encoding.learning import with_target_knots
from fewdim._diagnostics.diagnose import diagnose
from fewdim._diagnostics.observed import Observed
from fewdim._estimators.inputs import checked_splits, seed_from
from fewdim._estimators.parameters import Parameters, checked_options
from fewdim._estimators.streamed import described
from fewdim._fit.checked_rows import EncodedRows
from fewdim._fit.config import Options
from fewdim._fit.fidelity import CheapRows, fit_with_cheap_rows
from fewdim._fit.fit import FitResult, fit_arrays
from fewdim._fit.losses import Outcome, fit_by
from fewdim._fit.slopes import average_slopes
from fewdim._math.arrays import Array
from fewdim._model.finding import DataWarning
from fewdim._model.fitted import FittedModel

# The folds of the fit to cheap runs. The user's are those of the costly rows.
CHEAP_FOLDS = 5


def learn(
    model: Parameters,
    given: EncodedRows,
    loss: str | None = None,
    classes: Array | None = None,
    cheap: CheapRows | None = None,
) -> FittedModel:
    """Fit the encoded rows by a regressor's `loss`, or to `classes`, and warn of what may mislead.

    A splitter is shown y and `groups` as the user gave them.
    """
    X, y = given.data.X, given.rows.y
    options = checked_options(model.get_params(), X.shape[1])
    if cheap is not None and options.fixes_networks:
        raise ValueError(
            "Cheap runs cannot be used with a fixed alpha, depth, width, smoothness or sparse, "
            'which leave only networks that learn from the costly rows. Set those to "auto".'
        )
    cv = model.cv.split(X, y, given.groups) if hasattr(model.cv, "split") else model.cv
    fit = partial(
        fit_arrays,
        cv=int(cv) if isinstance(cv, Integral) else list(checked_splits(cv, len(y))),
        options=options,
        standardize=model.standardize,
        n_jobs=model.n_jobs,
        device=model.device,
        seed=seed_from(model.random_state),
    )
    with _progress.reporting(_print_progress) if model.verbose > 0 else nullcontext():
        if cheap is None:
            outcome, low_fidelity = fit_by(loss, given, fit), None
        else:
            for_cheap = partial(fit, cv=CHEAP_FOLDS, options=Options(config=options.config))
            fits = (partial(fit_by, loss, search=search) for search in (fit, for_cheap))
            outcome, low_fidelity = fit_with_cheap_rows(given, cheap, *fits)
        fitted = replace(_assembled(outcome, given.encoder, classes), low_fidelity=low_fidelity)
        if given.rows.streamed:
            fitted = described(fitted, given.rows.streamed)
        _progress.report(1.0)
    for finding in fitted.diagnostics:
        warnings.warn(finding.message, DataWarning, stacklevel=3)
    for message in _warnings(outcome.result, len(y), rank_was_free=options.rank is None):
        warnings.warn(message, stacklevel=3)
    return fitted


def _assembled(outcome: Outcome, given: Encoder, classes: Array | None) -> FittedModel:
    """The numeric fit, with all that has to be read from the rows while they are at hand."""
    chosen, result, robust = outcome.chosen, outcome.result, outcome.robust
    rows, data, working = chosen.rows, chosen.data, outcome.working
    encoder = with_target_knots(chosen.encoder, given, chosen.Y, rows.weights)
    observed = Observed(
        encoder,
        rows.values,
        working.Y.reshape(len(working.X), -1),
        working.weights,
        rows.index,
        rows.names_of_targets(encoder),
        classes is not None,
        rows.given,
        rows.y,
        None if robust is None else robust.rejected,
    )
    findings, dependences, are_unlogged = diagnose(observed, result)
    hashes, slopes = row_hashes(data.X), None
    if classes is None:
        slopes = average_slopes(
            encoder, result, working, None if robust is None else robust.curvature
        )
    return FittedModel(
        encoder,
        result.model,
        classes,
        fingerprint(sketch(hashes[data.weights > 0]), result.n_designs),
        findings,
        dependences=dependences if len(dependences) else None,
        dependences_are_unlogged=are_unlogged,
        support=result.support,
        uncertainty=result.uncertainty,
        row_predictions=result.row_predictions,
        row_hashes=hashes,
        slopes=slopes,
        dispersion=result.dispersion,
    )


def _warnings(result: FitResult, n_rows: int, rank_was_free: bool) -> Iterator[str]:
    for output, ratio in result.gradient_ratios.items():
        which = f" of output {output}" if len(result.model.output_scores) > 1 else ""
        cause = "Is their sign reversed?" if ratio < 0 else "Are they in other units?"
        yield (
            f"The gradients{which} disagree with the values: they are about {ratio:.2g} times "
            f"the slopes that the values show. {cause}"
        )
    is_spurious = result.blocks and result.blocks.is_spurious  # its finding says why
    if rank_was_free and not len(result.model.loadings) and not is_spurious:
        message = "No direction predicts held-out rows better than a constant, so the rank is 0."
        if 2 * result.n_designs <= n_rows:
            message += (
                f" The rows repeat only {result.n_designs} settings of the inputs, and each has "
                "to be predicted from the others."
            )
        yield message


def _print_progress(fraction: float) -> None:
    print(f"[fewdim] {fraction:4.0%}", file=sys.stderr)
