"""Every check of a fit and its rows. This is the entry point of the layer."""

from fewdim._diagnostics.design import DesignMatrix, dependences, poor_design
from fewdim._diagnostics.leaks import leaks
from fewdim._diagnostics.observed import Observed
from fewdim._diagnostics.outliers import gross_errors, outliers, rejected_values
from fewdim._diagnostics.related_rows import clustered_rows, repeated_designs, serial_rows
from fewdim._diagnostics.score import HeldOutScore, few_rows
from fewdim._fit.fit import FitResult
from fewdim._math.arrays import Array
from fewdim._model.finding import Finding


def diagnose(observed: Observed, result: FitResult) -> tuple[tuple[Finding, ...], Array, bool]:
    """The findings, those that can spoil a fit first, and the inputs' linear dependences.

    Last comes whether those hold without the logarithms that the fit chose. A logarithm must not
    hide that inputs sum to a constant, so such a dependence is looked for first.
    """
    numeric, clusters = result.model, result.clusters
    encoder, apart = observed.encoder, list(outliers(observed, numeric.input_range))
    importances = encoder.by_input(numeric.importances)
    known = [row for finding in apart for row in finding.rows]
    # One row that is far out in several inputs would make them seem to move together.
    design = DesignMatrix(observed, left_out=known)
    are_unlogged = False
    if chosen := {column.name for column in encoder.inputs if column.knot}:
        relations, dependent = dependences(DesignMatrix(observed, known, unlogged=True))
        are_unlogged = any(chosen.intersection(finding.columns) for finding in dependent)
    if not are_unlogged:
        relations, dependent = dependences(design)
    if not result.blocks:  # the far end of a drift is predicted badly, and is no mistake
        apart += gross_errors(observed, result.row_predictions, known)
    n_designs = repeated_designs(observed, clusters, result.n_designs)
    held_out = HeldOutScore(numeric, observed.is_classification)
    findings = (
        *rejected_values(observed),
        *apart,
        *leaks(observed, importances),
        *([clustered_rows(observed, clusters)] if clusters else ()),
        *([serial_rows(observed, result.blocks)] if result.blocks else ()),
        *dependent,
        *poor_design(design, importances),
        *few_rows(held_out, len(encoder.inputs), bool(apart), n_designs),
    )
    return findings, relations, are_unlogged
