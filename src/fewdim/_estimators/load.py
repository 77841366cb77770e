"""Loading a saved estimator."""

from os import PathLike
from pathlib import Path

from fewdim._estimators.base import with_fitted
from fewdim._estimators.classifier import MultiIndexClassifier
from fewdim._estimators.model_file import MIGRATIONS, from_document, read
from fewdim._estimators.regressor import MultiIndexRegressor


def load(path: str | PathLike[str]) -> MultiIndexRegressor | MultiIndexClassifier:
    """Load a model that `save` or ``fewdim fit`` wrote. No code in the file is ever run.

    A model from the command line takes a data frame with its table's own columns, and answers in
    that table's units.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    MultiIndexRegressor or MultiIndexClassifier

    Raises
    ------
    ValueError
        If the file is damaged, of another kind, or of a newer format.
    """
    version, document = read(Path(path))
    try:
        for migration in MIGRATIONS[version - 1 :]:
            document = migration(document)
        fitted, arguments = from_document(document)
        if version == 1:  # it had no arguments for logarithms
            arguments |= fitted.encoder.log_arguments
        kind = MultiIndexRegressor if fitted.classes is None else MultiIndexClassifier
        return with_fitted(kind(**arguments), fitted)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(
            f"{path} holds a model that this fewdim does not understand. If a newer one wrote "
            "it, upgrade with: pip install --upgrade fewdim"
        ) from None
