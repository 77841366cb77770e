"""The model file: safetensors, with a format version, a checksum and plain data.

Every string that serves as a key here is part of the format. The classes' own fields may be renamed
freely; to change a key or its meaning, raise the format version and add a migration. Nothing here
can run a file's code.
"""

import hashlib
import json
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fewdim._data.encoding.column import Column
from fewdim._data.encoding.encoder import Encoder
from fewdim._data.encoding.fingerprint import fingerprint, sketch
from fewdim._data.encoding.imputer import Imputer
from fewdim._data.writing import replacing
from fewdim._diagnostics.outliers import without_cells
from fewdim._diagnostics.score import HeldOutScore, few_rows
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace
from fewdim._model.finding import Finding
from fewdim._model.fitted import FittedModel, LowFidelity
from fewdim._model.numeric import NumericModel
from fewdim._model.slopes import Slopes
from fewdim._model.uncertainty.noise import Noise
from fewdim._model.uncertainty.spread import Spread
from fewdim._model.uncertainty.support import Support
from fewdim._model.uncertainty.variance import Uncertainty
from fewdim._text.wording import without_folders

# Raised whenever an older release could misread what this one writes.
FORMAT = 3

# All metadata is under one key, as safetensors writes several in no fixed order.
KEY = "fewdim"


class Document(NamedTuple):
    """Plain data: anything that JSON can hold, and numeric arrays by name."""

    content: Any
    arrays: dict[str, Array]


def write(path: Path, document: Document) -> None:
    content = json.loads(json.dumps(document.content, default=_plain))
    # safetensors writes an array's bytes as they lie, and reads them back in C order.
    arrays = {name: np.asarray(array, order="C") for name, array in document.arrays.items()}
    envelope = {"format": FORMAT, "checksum": _checksum(content, arrays), "content": content}
    with replacing(path) as file:
        file.write(save(arrays, metadata={KEY: json.dumps(envelope)}))


def read(path: Path) -> tuple[int, Document]:
    """The format version and the document. A foreign file is refused by its header alone."""
    with path.open("rb") as file:
        if not file.seekable():
            raise ValueError(f"{path} is a pipe. A model must be loaded from a file.")
        start = file.read(64)
    foreign = ValueError(f"{path} is not a fewdim model file.")
    try:
        with safe_open(path, "np") as stored:
            metadata = stored.metadata() or {}
            if KEY not in metadata:
                raise foreign
            envelope = _envelope(path, metadata[KEY])
            names = stored.keys()
            arrays = {name: stored.get_tensor(name) for name in names}
    except (SafetensorError, TypeError):
        raise _damaged(path) if f'"{KEY}"'.encode() in start else foreign from None
    if envelope["checksum"] != _checksum(envelope["content"], arrays):
        raise _damaged(path)
    return envelope["format"], Document(envelope["content"], arrays)


def _damaged(path: Path) -> ValueError:
    return ValueError(f"{path} is damaged: it was cut short or changed after it was saved.")


def _plain(value: object) -> object:
    if not isinstance(value, np.generic):
        raise ValueError(f"A model file cannot hold {value!r}, which is a {type(value).__name__}.")
    return value.item()


def _envelope(path: Path, text: str) -> dict[str, Any]:
    try:
        envelope = json.loads(text)
    except (ValueError, RecursionError):
        raise _damaged(path) from None
    match envelope:
        case {"format": int(version)} if version > FORMAT:
            raise ValueError(
                f"{path} has format {version}, and this fewdim reads up to format {FORMAT}. "
                "Upgrade with: pip install --upgrade fewdim"
            )
        case {"format": int(version), "checksum": str(), "content": _} if version > 0:
            return dict(envelope)
    raise _damaged(path)


def _checksum(content: Any, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(content).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    return digest.hexdigest()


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
ENCODER = {"numbered": "numbered", "missing_indicators": "flagged", "from_table": "by_name"}
SUPPORT = {f"support.{field}": field for field in ("anchors", "whitener", "reach", "overshoot")}
UNCERTAINTY = {
    "posterior.metric": "metric",
    "posterior.nugget": "nugget",
    "posterior.typical_variance": "typical_variance",
    "posterior.mixing": "mixing",
    "posterior.noise_share": "noise_share",
    "posterior.y_scale": "y_scale",
    "posterior.scores": "scores",
    "posterior.score_weights": "score_weights",
    "posterior.worst_scores": "worst_scores",
    "posterior.smearing": "smearing",
}
SPREAD = {
    "spread.references": "references",
    "spread.direction": "direction",
    "spread.limits": "limits",
    "spread.coefficients": "coefficients",
}
NOISE = {
    f"noise.{key}": key for key in ("fractions", "length", "scores", "counts", "gross", "coherence")
}
DISPERSION = "posterior.dispersion"
SLOPES = {
    "slopes.estimates": "estimates",
    "slopes.standard_errors": "standard_errors",
    "slopes.degrees_of_freedom": "degrees_of_freedom",
}
FINDING = {"code": "code", "message": "message", "rows": "rows", "columns": "columns"}
COLUMN = {
    "name": "name",
    "log": "log",
    "log_knot": "knot",
    "levels": "levels",
    "unseen_levels": "unseen",
}
LOW_FIDELITY, CHEAP_RUNS = "low_fidelity", {"rows": "n_rows", "error_ratio": "error_ratio"}


def to_document(fitted: FittedModel, arguments: dict[str, Any]) -> Document:
    """It holds no training row, and no cell that a finding quotes."""
    fitted = fitted.without_rows()
    encoder, numeric = fitted.encoder, fitted.numeric
    content = {
        "arguments": _storable(arguments),
        "inputs": [_keys(column, COLUMN) for column in encoder.inputs],
        "targets": [_keys(column, COLUMN) for column in encoder.targets],
        **_keys(encoder, ENCODER),
        **_keys(numeric, NUMERIC_VALUES),
        "classes": None if fitted.classes is None else _labels(fitted.classes),
        "dependences_are_unlogged": fitted.dependences_are_unlogged,
        "notes": without_folders(fitted.notes),
        "diagnostics": [_keys(without_cells(finding), FINDING) for finding in fitted.diagnostics],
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
    if fitted.uncertainty is not None:
        arrays |= _keys(fitted.uncertainty, UNCERTAINTY) | _keys(fitted.uncertainty.spread, SPREAD)
        arrays |= _keys(fitted.uncertainty.noise, NOISE)
    if fitted.dispersion is not None:
        arrays[DISPERSION] = fitted.dispersion
    if fitted.low_fidelity is not None:
        content[LOW_FIDELITY] = _keys(fitted.low_fidelity, CHEAP_RUNS)
    if fitted.slopes is not None:
        arrays |= _keys(fitted.slopes, SLOPES)
    return Document(content, {key: np.asarray(values) for key, values in arrays.items()})


def from_document(document: Document) -> tuple[FittedModel, dict[str, Any]]:
    """The fitted model, and its estimator's arguments."""
    content, arrays = document
    counts = DISPERSION in arrays
    encoder = Encoder(
        inputs=tuple(Column(**_fields(column, COLUMN)) for column in content["inputs"]),
        targets=tuple(Column(**_fields(c, COLUMN), counts=counts) for c in content["targets"]),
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
        findings = tuple(few_rows(HeldOutScore(numeric, classes is not None), len(encoder.inputs)))
    else:
        findings = tuple(Finding(**_fields(found, FINDING)) for found in content["diagnostics"])
    notes = tuple(content["notes"])
    fitted = FittedModel(encoder, numeric, classes, arrays["fingerprint"], findings, notes)
    fitted = replace(
        fitted,
        dependences=arrays.get("dependences"),
        dependences_are_unlogged=content["dependences_are_unlogged"],
        dispersion=arrays.get(DISPERSION),
        holds_rows="holds_rows" in content,
    )
    if LOW_FIDELITY in content:
        cheap = LowFidelity(**_fields(content[LOW_FIDELITY], CHEAP_RUNS))
        fitted = replace(fitted, low_fidelity=cheap)
    if SUPPORT.keys() & arrays:
        fitted = replace(fitted, support=Support(**_fields(arrays, SUPPORT)))
    if UNCERTAINTY.keys() & arrays and fitted.support:
        spread, noise = Spread(**_fields(arrays, SPREAD)), Noise(**_fields(arrays, NOISE))
        parts = _fields(arrays, UNCERTAINTY)
        uncertainty = Uncertainty(fitted.support, spread=spread, noise=noise, **parts)
        fitted = replace(fitted, uncertainty=uncertainty)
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


# Formats 1 and 2 kept this many of the rows' hashes, the smallest.
KEPT_HASHES = 512


def from_format_2(document: Document) -> Document:
    """Its rows stay until it is saved again, so that it answers as it did."""
    content, arrays = document
    hashes = arrays["fingerprint"]
    rows_per_hash = content["n_distinct_rows"] / KEPT_HASHES if len(hashes) == KEPT_HASHES else 1
    counters = fingerprint(rows_per_hash * sketch(hashes), len(hashes))
    added = {"fingerprint": counters}
    if "posterior.y_scale" in arrays:
        added["posterior.smearing"] = np.zeros_like(arrays["posterior.y_scale"])
        rows, outputs = arrays["posterior.scores"].shape
        noise = Noise.normal(outputs, rows)
        if DISPERSION in arrays:  # it did not record whether the counts were whole
            added[DISPERSION] = np.vstack(
                [arrays[DISPERSION], np.minimum(arrays[DISPERSION][0], 1)]
            )
        else:
            noise = noise.of_unknown_kind(arrays["support.anchors"])
        added |= _keys(noise, NOISE)
    columns = {key: [c | {"log_knot": 0.0} for c in content[key]] for key in ("inputs", "targets")}
    flags = {"holds_rows": True, "dependences_are_unlogged": False}
    return Document(content | columns | flags, arrays | added)


# The parts of a fit that have the same key in formats 1 and 2.
SAME_ARRAYS = (
    *("mean", "scale", "loadings", "index_range", "input_range", "activity"),
    *("rank_scores", "rank_scores_se", "output_scores", "errors"),
)
SAME_VALUES = ("linear_score", "n_distinct_rows", "best_params", "loss_gain", "loss_gain_se")


def from_format_1(document: Document) -> Document:
    """To format 2. Format 1 kept an encoding only for a model from the command line."""
    old = _unpacked(document.content, document.arrays)
    state, fit = old["state"], old["state"]["_fit"]
    encoding = old["encoding"] or _identity_encoding(state)
    classes = state.get("classes_")
    if classes is not None and not isinstance(classes, dict):
        classes = {"labels": classes.tolist(), "dtype": classes.dtype.str}
    content = {
        "arguments": old["arguments"],
        "inputs": [_column(c["name"], c["log"], c["categories"]) for c in encoding["inputs"]],
        "targets": [_column(c["name"], c["log"], []) for c in encoding["targets"]],
        "numbered": encoding["numbered"],
        "from_table": old["encoding"] is not None,
        "missing_indicators": [],
        **{key: fit[key] for key in SAME_VALUES},
        "fitted_with": fit["given"],
        "classes": classes,
        "notes": encoding["notes"],
        "diagnostics": None,
    }
    arrays = {
        **{key: fit[key] for key in SAME_ARRAYS},
        "error_weights": fit["error_shares"],
        **{f"{part}.{key}": fit[part][key] for part in ("link", "subspace") for key in fit[part]},
        "fingerprint": state["_fingerprint"],
    }
    return Document(content, arrays)


def _column(name: str, log: bool, levels: list[str]) -> dict[str, Any]:
    return {"name": name, "log": log, "levels": levels, "unseen_levels": []}


def _identity_encoding(state: dict[str, Any]) -> dict[str, Any]:
    named, outputs = "feature_names_in_" in state, len(state["_fit"]["output_scores"])
    inputs = state["feature_names_in_"]["labels"] if named else range(state["n_features_in_"])
    targets = ["y"] if outputs == 1 else [f"y_{k + 1}" for k in range(outputs)]
    return {
        "inputs": [{"name": str(name), "log": False, "categories": []} for name in inputs],
        "targets": [{"name": name, "log": False} for name in targets],
        "numbered": not named,
        "notes": [],
    }


def _unpacked(packed: Any, arrays: dict[str, Array]) -> Any:
    """Format 1 wrapped each tuple, dictionary, record and array in an object that said which."""
    match packed:
        case {"tuple": items}:
            return [_unpacked(item, arrays) for item in items]
        case {"dict": items} | {"type": _, "fields": items}:
            return {key: _unpacked(item, arrays) for key, item in items.items()}
        case {"array": path, "transposed": transposed}:
            return arrays[path].T if transposed else arrays[path]
    return packed


#: From each earlier format to the next.
MIGRATIONS = (from_format_1, from_format_2)
