"""What the displays share: their axes, their colours, and how they write a user's text."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

# Blue and vermilion differ under every common kind of colour blindness, and in grey.
MAIN = "#1f6fb2"
ACCENT = "#d55e00"
MUTED = "#8b95a1"

# Text properties under which $x_1$ and 50% stay as they are typed.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}

# Characters of a name that fit beside a bar, and along an axis.
TICK_LENGTH = 22
AXIS_LENGTH = 30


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
