"""Every check of a fit and its rows. This is the entry point of the layer."""

from fewdim._diagnostics.evidence import Evidence, few_rows
from fewdim._diagnostics.finding import Finding
from fewdim._diagnostics.leaks import leaks
from fewdim._diagnostics.observed import Observed
from fewdim._diagnostics.outliers import outliers
from fewdim._diagnostics.scales import helpful_logarithms
from fewdim._selection.model import NumericModel


def diagnose(observed: Observed, numeric: NumericModel) -> tuple[Finding, ...]:
    """The findings, those that can spoil a fit first."""
    encoder, apart = observed.encoder, list(outliers(observed, numeric.input_range))
    return (
        *apart,
        *leaks(observed, encoder.by_input(numeric.importances)),
        *few_rows(Evidence(numeric, observed.is_classification), len(encoder.inputs), bool(apart)),
        *(() if observed.chose_logarithms else helpful_logarithms(observed, numeric)),
    )
