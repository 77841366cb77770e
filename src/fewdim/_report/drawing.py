"""A picture, as SVG in a data address, with a title and a caption."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

# Inches. At this size the text is still legible when a picture is as narrow as a phone.
SIZE = (4.8, 3.4)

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


def picture(draw: Callable[..., object], title: str, caption: str) -> Picture:
    """What ``draw(ax=ax)`` draws."""
    return Picture(_address(draw), title, caption)


def _address(draw: Callable[..., object]) -> str:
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
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
