"""The migration of a model file from format 1 to format 2. Nothing here can run a file's code."""

from typing import Any

from fewdim._estimators.model_file.container import Document
from fewdim._math.arrays import Array

# The parts of a fit that have the same key in both formats.
SAME_ARRAYS = (
    *("mean", "scale", "loadings", "index_range", "input_range", "activity"),
    *("rank_scores", "rank_scores_se", "output_scores", "errors"),
)
SAME_VALUES = ("linear_score", "n_distinct_rows", "best_params", "loss_gain", "loss_gain_se")


def migrated(document: Document) -> Document:
    """Format 1 kept an encoding only for a model from the command line."""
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
