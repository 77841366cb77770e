"""The report's pictures, each as SVG in a data address, with a caption."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from fewdim import plot
from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import class_names, class_numbers
from fewdim._inspection.bootstrap import Bootstrap
from fewdim._report.rows import ReportRows
from fewdim.plot._rows import SUBSAMPLE, sampled

# Inches. At this size the text is still legible when a picture is as narrow as a phone.
SIZE = (4.8, 3.4)

# Outputs and directions that get pictures of their own. The tables have them all.
PICTURED_OUTPUTS = 6
PICTURED_DIRECTIONS = 3

# Past this many points, a scatter is smaller and quicker as an image, at this resolution.
VECTOR_POINTS = 500
DOTS_PER_INCH = 200

STYLE: dict[str, Any] = {
    "svg.fonttype": "none",  # the browser's fonts have the scripts that matplotlib's lack
    "svg.hashsalt": "fewdim",  # the same report twice is the same bytes
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 10,
    "axes.formatter.min_exponent": 4,  # 0.2 on a logarithmic axis, not 2 × 10⁻¹
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8b95a1",
    "xtick.color": "#4a5563",
    "ytick.color": "#4a5563",
    "legend.edgecolor": "none",
}


@dataclass(frozen=True)
class Picture:
    address: str
    title: str
    caption: str


def of_shape(rows: ReportRows, kind: str) -> Iterator[Picture]:
    """The summary plots. `kind` says what the rows are to the model, such as "training rows"."""
    model, (X, y, which) = rows.model, _drawn(rows, kind)
    draw = partial(plot.SummaryDisplay.from_estimator, model, X, y)

    def held(shown: int) -> str:
        return ", with the other indices at their means" if model.rank_ > shown else ""

    if not model.rank_:
        return
    if hasattr(model, "classes_"):
        two = model.rank_ > 1
        title = f"The classes on the first {'two indices' if two else 'index'}"
        link = "The shading" if two else "The line"
        yield _picture(draw, title, f"{which}. {link} is the predicted class{held(2)}.")
        return
    for at, target in enumerate(fitted_model(model).encoder.targets[:PICTURED_OUTPUTS]):
        yield _picture(
            partial(draw, output=at),
            f"{target.name} against the first index",
            f"{which}. The line is the model{held(1)}.",
        )
        if model.rank_ > 1:
            yield _picture(
                partial(draw, output=at, n_indices=2),
                f"{target.name} against the first two",
                f"{which}. The contours are the model{held(2)}.",
            )


def of_inputs(model: Any, ranges: Bootstrap | None) -> Iterator[Picture]:
    if not model.rank_:
        return
    yield _picture(
        partial(plot.ImportancesDisplay.from_estimator, model),
        "How much each input matters",
        "Its share of the model's mean squared slope, with inputs in standard deviations.",
    )
    lines = "" if ranges is None else " Black lines are bootstrap ranges."
    for k in range(min(model.rank_, PICTURED_DIRECTIONS)):
        yield _picture(
            partial(plot.LoadingsDisplay.from_estimator, model, direction=k, bootstrap=ranges),
            f"Direction {k + 1}",
            f"Inputs of the same colour push index {k + 1} the same way.{lines}",
        )


def of_rank(model: Any, ranges: Bootstrap | None) -> Iterator[Picture]:
    yield _picture(
        partial(plot.RankScoresDisplay.from_estimator, model),
        "Held-out score by number of directions",
        "Each row was predicted by models that had not seen it. Bars are one standard error.",
    )
    if model.rank_:
        bands = "" if ranges is None else " Grey bands are bootstrap ranges."
        yield _picture(
            partial(plot.SingularValuesDisplay.from_estimator, model, bootstrap=ranges),
            "Strength of each direction",
            "The root mean square slope along it. Those after a steep drop add little, and none is "
            f"drawn under a millionth of the first.{bands}",
        )


def of_predictions(rows: ReportRows, kind: str) -> Iterator[Picture]:
    model = rows.model
    if hasattr(model, "classes_"):
        n = len(rows.X)
        display = plot.PredictionDisplay(
            y_true=class_numbers(model, rows.y, n),
            y_pred=class_numbers(model, rows.predicted, n),
            classes=class_names(model),
        )
        yield _picture(display.plot, "Predicted against observed", f"All {n:,} {kind}.")
        return
    X, y, which = _drawn(rows, kind)
    for at, target in enumerate(fitted_model(model).encoder.targets[:PICTURED_OUTPUTS]):
        yield _picture(
            partial(plot.PredictionDisplay.from_estimator, model, X, y, output=at),
            f"Predicted against observed {target.name}",
            f"{which}. On the dashed line, a prediction is right.",
        )


def _drawn(rows: ReportRows, kind: str) -> tuple[Any, Any, str]:
    """The rows to draw, in the table's own units, and what a caption calls them."""
    n = len(rows.X)
    taken = sampled(n, SUBSAMPLE)
    which = f"All {n:,}" if len(taken) == n else f"A random {len(taken):,} of the {n:,}"
    return rows.X.iloc[taken], rows.y[taken], f"{which} {kind}"


def _picture(draw: Callable[..., object], title: str, caption: str) -> Picture:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(SIZE, layout="constrained")
        ax = figure.add_subplot()
        draw(ax=ax)
        scatters = [part for part in ax.collections if isinstance(part, PathCollection)]
        points = sum(np.shape(scatter.get_offsets())[0] for scatter in scatters)
        for scatter in scatters:
            scatter.set_rasterized(points > VECTOR_POINTS)
        svg = io.BytesIO()
        unsigned = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(svg, format="svg", dpi=DOTS_PER_INCH, metadata=unsigned)
    address = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Picture(address, title, caption)
