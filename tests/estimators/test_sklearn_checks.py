import pytest
from sklearn.utils import estimator_checks

from fewdim import MultiIndexClassifier, MultiIndexRegressor

pytestmark = pytest.mark.filterwarnings("ignore:No direction predicts")

ESTIMATORS = [
    MultiIndexRegressor(effort="quick"),
    MultiIndexClassifier(effort="quick"),
    MultiIndexRegressor(effort="quick", missing="impute"),
]
NAME_CHECKS = [
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_set_output_transform_polars",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
    "check_get_feature_names_out_error",
    "check_dataframe_column_names_consistency",
]


@estimator_checks.parametrize_with_checks(ESTIMATORS)
@pytest.mark.filterwarnings("ignore::fewdim.DataWarning")
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without it, one check skips itself
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
@pytest.mark.parametrize("check", NAME_CHECKS)
@pytest.mark.filterwarnings("ignore::fewdim.DataWarning")
def test_names_and_set_output(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)
