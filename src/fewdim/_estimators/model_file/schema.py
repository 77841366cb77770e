"""The content of a model file, key by key.

Every string that serves as a key here is part of the format. The classes' own fields may be renamed
freely; to change a key or its meaning, raise the format version and add a migration.
"""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from fewdim._data.encoding.column import Column
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.imputer import Imputer
from fewdim._diagnostics.evidence import Evidence, few_rows
from fewdim._estimators.model_file.container import Document
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._model.finding import Finding
from fewdim._model.fitted import FittedModel
from fewdim._model.numeric import NumericModel
from fewdim._model.slopes import Slopes
from fewdim._model.uncertainty.counts import CountUncertainty
from fewdim._model.uncertainty.spread import Spread
from fewdim._model.uncertainty.support import Support
from fewdim._model.uncertainty.variance import Uncertainty

# The arguments that may be lists of columns.
COLUMN_LISTS = ("categorical_features", "log_features", "log_target")

# For each part of a model: its keys in the file, and the field that each holds.
NUMERIC_ARRAYS = {
    "mean": "mean",
    "scale": "scale",
    "loadings": "loadings",
    "index_range": "index_range",
    "input_range": "input_range",
    "activity": "activity",
    "rank_scores": "rank_scores",
    "rank_scores_se": "rank_scores_se",
    "output_scores": "output_scores",
    "errors": "errors",
    "error_weights": "error_shares",
}
NUMERIC_VALUES = {
    "linear_score": "linear_score",
    "n_distinct_rows": "n_distinct_rows",
    "best_params": "best_params",
    "loss_gain": "loss_gain",
    "loss_gain_se": "loss_gain_se",
    "fitted_with": "given",
}
LINK = {"link.W": "W", "link.b": "b", "link.a": "a", "link.c": "c", "link.softness": "softness"}
SUBSPACE = {"subspace.singular_values": "singular_values", "subspace.basis": "basis"}
IMPUTER = {
    "imputer.mean": "mean",
    "imputer.scale": "scale",
    "imputer.factors": "factors",
    "imputer.gain": "gain",
    "imputer.neighbours": "neighbours",
    "imputer.priors": "priors",
}
ENCODER = {"numbered": "numbered", "missing_indicators": "flagged"}
SUPPORT = {f"support.{field}": field for field in ("anchors", "whitener", "reach", "overshoot")}
POSTERIOR = {
    "posterior.metric": "metric",
    "posterior.nugget": "nugget",
    "posterior.typical_variance": "typical_variance",
    "posterior.mixing": "mixing",
    "posterior.noise_share": "noise_share",
    "posterior.y_scale": "y_scale",
    "posterior.scores": "scores",
    "posterior.score_weights": "score_weights",
    "posterior.worst_scores": "worst_scores",
}
SPREAD = {
    "spread.references": "references",
    "spread.direction": "direction",
    "spread.limits": "limits",
    "spread.coefficients": "coefficients",
}
COUNTS = {"posterior.dispersion": "dispersion"}
SLOPES = {
    "slopes.estimates": "estimates",
    "slopes.standard_errors": "standard_errors",
    "slopes.degrees_of_freedom": "degrees_of_freedom",
}
FINDING = {"code": "code", "message": "message", "rows": "rows", "columns": "columns"}
COLUMN = {"name": "name", "log": "log", "levels": "levels", "unseen_levels": "unseen"}


def to_document(fitted: FittedModel, arguments: dict[str, Any]) -> Document:
    encoder, numeric = fitted.encoder, fitted.numeric
    content = {
        "arguments": _storable(arguments),
        "inputs": [_keys(column, COLUMN) for column in encoder.inputs],
        "targets": [_keys(column, COLUMN) for column in encoder.targets],
        **_keys(encoder, ENCODER),
        "from_table": encoder.names_targets,
        **_keys(numeric, NUMERIC_VALUES),
        "classes": None if fitted.classes is None else _labels(fitted.classes),
        "notes": fitted.notes,
        "diagnostics": [_keys(finding, FINDING) for finding in fitted.diagnostics],
    }
    arrays = {
        **_keys(numeric, NUMERIC_ARRAYS),
        **_keys(numeric.link, LINK),
        **_keys(numeric.subspace, SUBSPACE),
        **({} if encoder.imputer is None else _keys(encoder.imputer, IMPUTER)),
        "fingerprint": fitted.fingerprint,
        **({} if fitted.dependences is None else {"dependences": fitted.dependences}),
    }
    if fitted.support is not None:
        arrays |= _keys(fitted.support, SUPPORT)
    if fitted.posterior is not None:
        arrays |= _keys(fitted.posterior, POSTERIOR) | _keys(fitted.posterior.spread, SPREAD)
    if isinstance(fitted.posterior, CountUncertainty):
        arrays |= _keys(fitted.posterior, COUNTS)
    if fitted.slopes is not None:
        arrays |= _keys(fitted.slopes, SLOPES)
    return Document(content, {key: np.asarray(values) for key, values in arrays.items()})


def from_document(document: Document) -> tuple[FittedModel, dict[str, Any]]:
    """The fitted model, and its estimator's arguments."""
    content, arrays = document
    counts, anonymous = COUNTS.keys() <= arrays.keys(), not content["from_table"]
    encoder = Encoder(
        inputs=tuple(Column(**_fields(column, COLUMN)) for column in content["inputs"]),
        targets=tuple(
            Column(**_fields(c, COLUMN), counts=counts, anonymous=anonymous)
            for c in content["targets"]
        ),
        imputer=Imputer(**_fields(arrays, IMPUTER)) if IMPUTER.keys() & arrays else None,
        **_fields(content, ENCODER),
    )
    numeric = NumericModel(
        link=Network(**_fields(arrays, LINK)),
        subspace=ActiveSubspace(**_fields(arrays, SUBSPACE)),
        **_fields(arrays, NUMERIC_ARRAYS),
        **_fields(content, NUMERIC_VALUES),
    )
    labels = content["classes"]
    classes = None if labels is None else np.array(labels["labels"], dtype=labels["dtype"])
    if content["diagnostics"] is None:  # format 1 kept none, but this one needs no rows
        findings = tuple(few_rows(Evidence(numeric, classes is not None), len(encoder.inputs)))
    else:
        findings = tuple(Finding(**_fields(found, FINDING)) for found in content["diagnostics"])
    notes = tuple(content["notes"])
    fitted = FittedModel(encoder, numeric, classes, arrays["fingerprint"], findings, notes)
    fitted = replace(fitted, dependences=arrays.get("dependences"))
    if SUPPORT.keys() & arrays:
        fitted = replace(fitted, support=Support(**_fields(arrays, SUPPORT)))
    if POSTERIOR.keys() & arrays and fitted.support:
        spread = Spread(**_fields(arrays, SPREAD))
        kind, keys = (CountUncertainty, POSTERIOR | COUNTS) if counts else (Uncertainty, POSTERIOR)
        posterior = kind(fitted.support, spread=spread, **_fields(arrays, keys))
        fitted = replace(fitted, posterior=posterior)
    if SLOPES.keys() & arrays:
        fitted = replace(fitted, slopes=Slopes(**_fields(arrays, SLOPES)))
    return fitted, content["arguments"]


def _keys(part: object, schema: dict[str, str]) -> dict[str, Any]:
    return {key: getattr(part, field) for key, field in schema.items()}


def _fields(stored: dict[str, Any], schema: dict[str, str]) -> dict[str, Any]:
    values = {field: stored[key] for key, field in schema.items()}
    return {field: tuple(v) if isinstance(v, list) else v for field, v in values.items()}


def _labels(classes: Array) -> dict[str, Any]:
    plain = classes.astype(str) if classes.dtype.kind in "SMm" else classes
    return {"labels": plain.tolist(), "dtype": classes.dtype.str}


def _storable(arguments: dict[str, Any]) -> dict[str, Any]:
    """Splitters and generators cannot be stored as data, and matter only to another fit."""
    stored: dict[str, Any] = {}
    for name, value in arguments.items():
        if value is None or isinstance(value, str | Real | np.bool_):
            stored[name] = value
        elif name in COLUMN_LISTS:
            stored[name] = list(value)
    return stored
