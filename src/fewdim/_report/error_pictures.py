"""Pictures of the predictions against the observations, and of what is left."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from fewdim import plot
from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import class_names
from fewdim._math.arrays import Array
from fewdim._report.drawing import Picture, picture
from fewdim._report.pictures import pictured_outputs, which_rows
from fewdim._report.residuals import LISTED_ROWS, Residuals
from fewdim._report.wrong_classes import WrongClasses
from fewdim.plot._drawing import ACCENT, AS_TYPED, MAIN, MUTED, dots, label_axes, short
from fewdim.plot._rows import SUBSAMPLE, sampled

# Suspect rows that are named in a picture, where more names would cover each other.
NAMED_ROWS = 3


def of_predictions(errors: Residuals) -> Iterator[Picture]:
    rows, model, n = errors.rows, errors.rows.model, len(errors.at)
    title = "Held-out predictions" if errors.held_out else "Predictions"
    if hasattr(model, "classes_"):
        true, named = WrongClasses(errors).numbers
        display = plot.PredictionDisplay(y_true=true, y_pred=named, classes=class_names(model))
        yield picture(display.plot, title, f"{which_rows(n, rows)}, {errors.description()}.")
        return
    taken = np.union1d(sampled(n, SUBSAMPLE), errors.suspects[:LISTED_ROWS])
    kept = taken[np.isin(errors.at[taken], rows.kept)]
    which = f"{which_rows(len(kept), rows)}, {errors.description()}."
    for at in pictured_outputs(rows):
        target = fitted_model(model).encoder.targets[at]
        observed, predicted = errors.observed[kept, at], errors.predicted[kept, at]
        display = plot.PredictionDisplay(
            y_true=observed, y_pred=predicted, name=target.name, log=target.log
        )
        yield picture(
            display.plot,
            f"{title} of {target.name}",
            f"{which} On the dashed line, a prediction is right.",
        )
        rings = " Suspect rows are ringed." * bool(errors.surprises[taken, at].any())
        yield picture(
            partial(_residuals, errors, taken, at),
            f"Residuals of {target.name}",
            f"A bend here is something that the model has missed.{rings}",
        )


def _residuals(errors: Residuals, taken: Array, at: int, ax: Axes) -> None:
    target = fitted_model(errors.rows.model).encoder.targets[at]
    x, y, surprises = errors.predicted[taken, at], errors.errors[taken, at], errors.surprises
    ax.axhline(int(target.log), linestyle="--", color=MUTED, linewidth=1, zorder=0)
    if target.log:
        y = np.exp(y)
        ax.set(xscale="log", yscale="log" if y.max() > 10 * y.min() else "linear")
    ax.scatter(x, y, color=MAIN, **dots(len(x)))
    suspect = np.argsort(-surprises[taken, at])[: np.count_nonzero(surprises[taken, at])]
    ax.plot(x[suspect], y[suspect], "o", color=ACCENT, mfc="none", markersize=8)
    for k in suspect[:NAMED_ROWS]:
        side = -1 if x[k] > np.median(x) else 1
        ax.annotate(
            short(errors.name(taken[k])),
            (x[k], y[k]),
            (7 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            size="small",
            **AS_TYPED,
        )
    sign = "÷" if target.log else "−"
    label_axes(ax, f"predicted {short(target.name)}", f"observed {sign} predicted")
