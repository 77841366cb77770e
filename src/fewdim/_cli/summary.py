"""The result of a fit, in words and as JSON."""

from typing import Any

import numpy as np

from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array
from fewdim._report.products import chosen_logarithms, products
from fewdim._report.words import score_decimals, score_text, target_title
from fewdim._text.wording import counted, listed

# Inputs listed for a direction, and in the ranking. The rest are in --json.
INPUTS_PER_DIRECTION = 5
RANKED_INPUTS = 10

# A loading or an importance under this rounds to nothing as it is printed.
LEAST_LOADING = 0.005
LEAST_IMPORTANCE = 0.0005


def as_object(model: Any, n_rows: int) -> dict[str, Any]:
    encoder = fitted_model(model).encoder
    return {
        "rank": int(model.rank_),
        "cv_score": _plain(model.cv_score_),
        "linear_score": _plain(fitted_model(model).numeric.linear_score),
        "rank_scores": _plain(model.rank_scores_),
        "targets": [column.name for column in encoder.targets],
        "inputs": encoder.encoded_names,
        "components": _plain(model.components_),
        "loadings": _plain(model.loadings_),
        "singular_values": _plain(model.subspace_.singular_values),
        "importances": _plain(model.feature_importances_),
        "n_rows": n_rows,
        "diagnostics": [{"code": f.code, "message": f.message} for f in model.diagnostics_],
    }


def _plain(values: Array | float) -> Any:
    """Numbers as JSON takes them, which has no NaN."""
    return np.ma.masked_invalid(values).tolist()


def as_lines(model: Any, n_rows: int) -> list[str]:
    encoder = fitted_model(model).encoder
    classes = hasattr(model, "classes_")
    targets = [target_title(column) for column in encoder.targets]
    measure = "accuracy" if classes else "R²"
    inputs = counted(len(encoder.inputs), "input")
    if model.rank_:
        verb = "depends" if len(targets) == 1 else "depend"
        finding = f"{listed(targets)} {verb} on {counted(model.rank_, 'direction')} in {inputs}."
    else:
        finding = f"No direction in {inputs} was kept for {listed(targets)}."
    lines = [
        *chosen_logarithms(model),
        "",
        finding,
        f"Held-out {measure} over {counted(n_rows, 'row')}: {score_text(model.cv_score_)}, "
        f"against {score_text(fitted_model(model).numeric.linear_score)} for a linear fit.",
    ]
    if len(targets) > 1:
        scores = zip(targets, model.output_scores_, strict=True)
        lines += [f"  {score_text(score)}  {name}" for name, score in scores]
    if model.rank_ > 1:
        lines.append(f"One direction alone reaches {score_text(model.rank_scores_[1])}.")
    lines += ["", *_rank_table(model, measure)]
    if model.rank_:
        lines += ["", *_directions(model.loadings_, encoder.encoded_names)]
        if found := products(model):
            lines += ["", "The same directions as products:"]
            lines += [f"{number:>4}:  {text}" for number, text in found]
        lines += ["", *_ranking(encoder.by_input(model.feature_importances_))]
    return lines


def _rank_table(model: Any, measure: str) -> list[str]:
    decimals = score_decimals(np.nanmax(model.rank_scores_))
    lines = [f"Directions  Held-out {measure}"]
    for rank, score in enumerate(model.rank_scores_):
        if np.isfinite(score):
            error = model.rank_scores_se_[rank]
            spread = f" ± {error:.{decimals}f}" if np.isfinite(error) else ""
            kept = "  <- kept" if rank == model.rank_ else ""
            lines.append(f"{rank:>10}  {score: z.{decimals}f}{spread}{kept}")
    return [*lines, f"linear fit  {fitted_model(model).numeric.linear_score: z.{decimals}f}"]


def _directions(loadings: Array, names: list[str]) -> list[str]:
    lines = ["The largest inputs of each direction, in standard deviations:"]
    for number, loading in enumerate(loadings, 1):
        order = np.argsort(-np.abs(loading), kind="stable")
        order = order[np.abs(loading[order]) >= LEAST_LOADING]
        terms = [f"{loading[j]:+.2f} {names[j]}" for j in order[:INPUTS_PER_DIRECTION]]
        terms += ["..."] * (len(order) > INPUTS_PER_DIRECTION)
        lines.append(f"{number:>4}:  " + "  ".join(terms))
    return lines


def _ranking(importances: dict[str, float]) -> list[str]:
    ranked = sorted(importances.items(), key=lambda item: -item[1])[:RANKED_INPUTS]
    shown = [(name, share) for name, share in ranked if share >= LEAST_IMPORTANCE]
    lines = ["How much each input matters:"]
    lines += [f"{share:>8.1%}  {name}" for name, share in shown]
    if others := len(importances) - len(shown):
        rest = sum(importances.values()) - sum(share for _, share in shown)
        lines.append(f"{rest:>z8.1%}  ({counted(others, 'other')})")
    return lines
