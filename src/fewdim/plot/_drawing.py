"""What the displays share: their axes and colours, the rows they show, and a user's text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from fewdim._data.encoding.column import Column
from fewdim._estimators.base import fitted_model
from fewdim._estimators.outputs import checked_targets, output_position
from fewdim._math.arrays import Array, checked_integer

# Blue and vermilion differ under every common kind of colour blindness, and in grey.
MAIN = "#1f6fb2"
ACCENT = "#d55e00"
MUTED = "#8b95a1"

# Text properties under which $x_1$ and 50% stay as they are typed.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}

# Characters that fit: of a class or a level, of a name beside a bar, and of one along an axis.
LABEL_LENGTH, TICK_LENGTH, AXIS_LENGTH = 14, 22, 30

# The place of a legend that would cover the picture.
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}

# The width over which the points of one class or level are scattered.
JITTER = 0.5

# Points that a scatter plot can show before they only hide each other.
SUBSAMPLE = 2000


class Display:
    """Holds the axes that were last drawn on."""

    def _axes(self, ax: Axes | None) -> Axes:
        if ax is None:
            from matplotlib import pyplot  # only now, as it picks a back end for windows

            ax = pyplot.subplots(layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        return ax


def short(name: str, length: int = TICK_LENGTH) -> str:
    """`name` on one line, without its middle if it is long: similar names differ at the ends."""
    text = "".join(sign if sign.isprintable() else "\ufffd" for sign in " ".join(name.split()))
    if len(text) <= length:
        return text
    tail = length // 3
    return f"{text[: length - tail - 1]}…{text[-tail:]}"


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, **AS_TYPED)
    ax.set_ylabel(y, **AS_TYPED)


def legend(ax: Axes, handles: Sequence[Artist], names: Sequence[str], **settings: Any) -> None:
    """Names are set afterwards, since matplotlib leaves out those that begin with _."""
    box = ax.legend(handles, ["name"] * len(handles), fontsize="small", **settings)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **AS_TYPED)


def dots(n: int) -> dict[str, Any]:
    """Scatter settings under which n points neither vanish nor merge into a blot."""
    return {"s": min(max(4000 / n, 6), 24), "linewidths": 0, "alpha": 0.8}


def jittered(places: Array) -> Array:
    return np.asarray(places + JITTER * (np.random.default_rng(0).random(len(places)) - 0.5))


def sampled(n: int, subsample: int | None) -> Array:
    """Up to `subsample` of n rows, at random but the same each time."""
    if subsample is None or n <= checked_integer(subsample, "subsample", 1):
        return np.arange(n)
    return np.random.default_rng(0).choice(n, subsample, replace=False)


def observed(model: Any, y: ArrayLike, n: int, output: int | str) -> tuple[Array, int, Column]:
    """One output's values among y, its place, and its column."""
    targets = fitted_model(model).encoder.targets
    Y = checked_targets(model, y, n)
    at = output_position(model, output)
    return Y.reshape(n, -1)[:, at], at, targets[at]
