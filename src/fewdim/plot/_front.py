"""A study's runs in the plane of two goals, and its front."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from fewdim._data.columns.runs import STATUS
from fewdim._design.summary import progress_of, table_of
from fewdim._math.arrays import Array
from fewdim._text.wording import quoted
from fewdim.plot._drawing import (
    AS_TYPED,
    AXIS_LENGTH,
    MAIN,
    MUTED,
    Display,
    dots,
    label_axes,
    legend,
    short,
)

# The view reaches at most this many of the front's extents beyond it, so that bad runs do not
# squeeze it into a corner.
REACH = 1.0
# The share of the view that is added at each end.
MARGIN = 0.05


class FrontDisplay(Display):
    """A study's front among its other runs. Two goals are the axes, and a third is the colour.

    Parameters
    ----------
    front : array of shape (m, k)
        Two or three goals of the unbeaten runs.
    others : array of shape (n, k)
        The same for the other successful runs.
    allowed : array of bool, of shape (n,)
        Whether each of those is within the space and the limits.
    names : list of str
        The goals.

    Attributes
    ----------
    ax_, figure_
    front_, beaten_, outside_
        The points of the front, of the other allowed runs, and of the rest.
    colorbar_
        That of the third goal, or None.
    """

    def __init__(
        self, *, front: Array, others: Array, allowed: Array, names: Sequence[str]
    ) -> None:
        self.front, self.others, self.allowed, self.names = front, others, allowed, names

    @classmethod
    def from_study(
        cls, study: Any, *, goals: Sequence[str] | None = None, ax: Axes | None = None
    ) -> Self:
        """Draw two or three of a study's `goals`, by default the first.

        If the results are noisy, the front is drawn at its estimated means.
        """
        objectives, values, allowed = progress_of(table_of(study))
        if len(known := [output for _, output in objectives]) == 1:
            raise ValueError("A study of one goal has no trade-off to draw. Use ProgressDisplay.")
        names = known[:3] if goals is None else [goals] if isinstance(goals, str) else list(goals)
        if len(names) not in (2, 3) or not set(names) <= set(known):
            raise ValueError(
                f"goals must be two or three of {', '.join(map(quoted, known))}, but is {goals!r}."
            )
        front, table = study.front, study.table
        is_noisy = len(front.columns) > len(table.columns)
        means = [f"{name}_estimate" for name in names] if is_noisy else names
        finished = table.index[table[STATUS] != "pending"]
        rest = ~finished.isin(front.index) & ~np.isnan(values[:, 0])
        others = values[rest][:, [known.index(name) for name in names]]
        return cls(
            front=front[means].to_numpy(float), others=others, allowed=allowed[rest], names=names
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax, allowed = self._axes(ax), np.asarray(self.allowed, dtype=bool)
        front, others = (np.reshape(Y, (-1, len(self.names))) for Y in (self.front, self.others))
        style = dots(max(len(front) + len(others), 1))
        self.beaten_ = ax.scatter(*others[allowed, :2].T, color=MUTED, **style)
        hollow: dict[str, Any] = {"facecolors": "none", "edgecolors": MUTED, "linewidths": 1}
        self.outside_ = ax.scatter(*others[~allowed, :2].T, **(style | hollow))
        style |= {"s": 2 * style["s"], "alpha": 1}
        style |= {"c": front[:, 2]} if len(self.names) > 2 else {"color": MAIN}
        self.front_, self.colorbar_ = ax.scatter(*front[:, :2].T, **style), None
        if len(self.names) > 2 and len(front):
            self.colorbar_ = ax.figure.colorbar(self.front_, ax=ax)
            self.colorbar_.set_label(short(self.names[2], AXIS_LENGTH), **AS_TYPED)
        kinds = {"front": self.front_, "beaten": self.beaten_, "outside the limits": self.outside_}
        if shown := {name: art for name, art in kinds.items() if np.size(art.get_offsets())}:
            legend(ax, list(shown.values()), list(shown))
        for k, name in enumerate(("xlim", "ylim")):
            if len(front) and np.ptp(front[:, k]):
                ax.set(**{name: _view(front[:, k], others[:, k])})
        label_axes(ax, *(short(name, AXIS_LENGTH) for name in self.names[:2]))
        return self


def _view(front: Array, others: Array) -> tuple[float, float]:
    reach = REACH * np.ptp(front)
    shown = np.r_[front, others[np.isfinite(others)]].clip(front.min() - reach, front.max() + reach)
    return shown.min() - MARGIN * np.ptp(shown), shown.max() + MARGIN * np.ptp(shown)
