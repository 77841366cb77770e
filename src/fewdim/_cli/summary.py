"""The result of a fit, in words and as JSON."""

from typing import Any

import numpy as np

from fewdim._estimators.base import fitted_model
from fewdim._math.arrays import Array
from fewdim._report.curves import outputs_title, separate_outputs
from fewdim._report.products import logarithms_taken, products
from fewdim._report.rows import ReportRows
from fewdim._report.shares import Shares
from fewdim._report.words import (
    cheap_runs,
    plain_model,
    score_decimals,
    score_range,
    score_text,
    target_title,
    varies,
)
from fewdim._text.wording import counted

# Inputs listed for a direction and in the ranking, and outputs listed with their scores.
INPUTS_PER_DIRECTION = 5
RANKED_INPUTS = 10
SCORED_OUTPUTS = 8

# A loading or a share under this rounds to nothing as it is printed.
LEAST_LOADING = 0.005
LEAST_SHARE = 0.0005


def as_object(model: Any, n_rows: int) -> dict[str, Any]:
    encoder, cheap = fitted_model(model).encoder, fitted_model(model).low_fidelity
    return {
        "rank": int(model.rank_),
        "cv_score": _plain(model.cv_score_),
        "linear_score": _plain(fitted_model(model).numeric.linear_score),
        "rank_scores": _plain(model.rank_scores_),
        "targets": [column.name for column in encoder.targets],
        "inputs": encoder.encoded_names,
        "logarithms": model.logarithms_,
        "components": _plain(model.components_),
        "loadings": _plain(model.loadings_),
        "singular_values": _plain(model.subspace_.singular_values),
        "importances": _plain(model.feature_importances_),
        "n_rows": n_rows,
        **({"low_fidelity": cheap._asdict()} if cheap else {}),
        "diagnostics": [{"code": f.code, "message": f.message} for f in model.diagnostics_],
    }


def _plain(values: Array | float) -> Any:
    """Numbers as JSON takes them, which has no NaN."""
    return np.ma.masked_invalid(values).tolist()


def as_lines(rows: ReportRows, n_rows: int) -> list[str]:
    model = rows.model
    encoder = fitted_model(model).encoder
    classes = hasattr(model, "classes_")
    targets = outputs_title(encoder.targets, rows.curves)
    subjects = len(rows.curves) + len(separate_outputs(len(encoder.targets), rows.curves))
    measure = "accuracy" if classes else "R²"
    inputs = counted(len(encoder.inputs), "input")
    if model.rank_:
        verb = "depends" if subjects == 1 else "depend"
        targets = targets.replace("the", "The", bool(rows.curves))
        finding = f"{targets} {verb} on {counted(model.rank_, 'direction')} in {inputs}."
    else:
        finding = f"No direction in {inputs} was kept for {targets}."
    lines = [
        *logarithms_taken(model),
        "",
        finding,
        f"Held-out {measure} over {counted(n_rows, 'row')}: {score_text(model.cv_score_)}, "
        f"against {score_text(fitted_model(model).numeric.linear_score)} for a "
        f"{plain_model(model)} fit.",
    ]
    lines += cheap_runs(model)
    if len(encoder.targets) > 1:
        lines += _output_scores(rows)
    if model.rank_ > 1:
        lines.append(f"One direction alone reaches {score_text(model.rank_scores_[1])}.")
    if model.rank_:
        lines += ["", *_ranking(rows.shares)]
    lines += ["", *_rank_table(model, measure)]
    if model.rank_:
        lines += ["", *_directions(model.loadings_, encoder.encoded_names)]
        if found := products(model):
            lines += ["", "The same directions as products:"]
            lines += [f"{number:>4}:  {text}" for number, text in found]
    return lines


def _output_scores(rows: ReportRows) -> list[str]:
    targets, scores = fitted_model(rows.model).encoder.targets, rows.model.output_scores_
    separate = separate_outputs(len(targets), rows.curves)
    if len(separate) + len(rows.curves) > SCORED_OUTPUTS:
        least = np.where(varies(scores), scores, np.inf).argmin()
        return [f"  {score_range(scores)}, for {target_title(targets[least])}"]
    lines = [
        f"  {score_range(scores[curve.outputs])}  along {curve.title}" for curve in rows.curves
    ]
    return lines + [
        f"  {score_range(scores[[at]])}  {target_title(targets[at])}" for at in separate
    ]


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


def _ranking(shares: Shares) -> list[str]:
    values = shares.overall
    order = np.argsort(-values, kind="stable")[:RANKED_INPUTS]
    shown = order[values[order] >= LEAST_SHARE]
    lines = ["How much each input matters, as its share of the variance:"]
    lines += [f"{values[at]:>8.1%}  {shares.names[at]}" for at in shown]
    if others := len(values) - len(shown):
        lines.append(f"{np.delete(values, shown).sum():>8.1%}  ({counted(others, 'other')})")
    return [*lines, *shares.on_ties()]
