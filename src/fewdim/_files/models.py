"""Saving and loading a fitted estimator."""

from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fewdim._columns.column import Column
from fewdim._columns.encoding import Encoding
from fewdim._columns.models import on_table
from fewdim._estimators.classifier import MultiIndexClassifier
from fewdim._estimators.regressor import MultiIndexRegressor
from fewdim._files import container
from fewdim._files.packing import pack, unpack
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._selection.model import NumericModel

# All that a file can ask to have built. These names, and the fields of these classes, are part of
# the format: a new field needs a default, and any other change needs a new format version.
ESTIMATORS: dict[str, type] = {"regressor": MultiIndexRegressor, "classifier": MultiIndexClassifier}
PARTS: dict[str, type] = {
    "fitted": NumericModel,
    "network": Network,
    "subspace": ActiveSubspace,
    "encoding": Encoding,
    "column": Column,
}
STATE = ("_fit", "_fingerprint", "n_features_in_", "feature_names_in_", "classes_")


def save(model: Any, path: str | PathLike[str]) -> None:
    check_is_fitted(model)
    content = {
        "estimator": next(name for name, kind in ESTIMATORS.items() if isinstance(model, kind)),
        # Splitters and generators cannot be stored as data, and matter only to another fit.
        "arguments": {
            name: value
            for name, value in model.get_params(deep=False).items()
            if value is None or isinstance(value, str | Real | np.bool_)
        },
        "state": {name: vars(model)[name] for name in STATE if name in vars(model)},
        "encoding": vars(model).get("_encoding"),
    }
    arrays: dict[str, Any] = {}
    container.write(Path(path), pack(content, "model", arrays, PARTS), arrays)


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
    packed, arrays = container.read(Path(path))
    try:
        content = unpack(packed, arrays, PARTS)
        model: MultiIndexRegressor | MultiIndexClassifier
        model = ESTIMATORS[content["estimator"]](**content["arguments"])
        state = content["state"]
        vars(model).update({name: state[name] for name in STATE if name in state})
        if content["encoding"] is not None:
            model = on_table(model, content["encoding"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(
            f"{path} holds a model that this fewdim does not understand. If a newer one wrote "
            "it, upgrade with: pip install --upgrade fewdim"
        ) from None
    return model
