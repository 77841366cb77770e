"""Which of a model's outputs are the points of a curve."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewdim._data.encoding.column import Column
from fewdim._math.arrays import Array
from fewdim._report.words import target_title
from fewdim._text.wording import listed

# Fewer outputs than this are better shown one by one.
FEWEST_POINTS = 8

# Along a curve, the median correlation of neighbours is at least this.
SMOOTH = 0.5

# An axis is logarithmic if that makes its widest gap this many times narrower.
MORE_EVEN = 2.5

# A hyphen after a letter or a digit joins words, and is no sign.
_NUMBER = re.compile(r"(?:(?<![^\W_])-)?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")


@dataclass(frozen=True, eq=False)
class Curve:
    """The positions of its points among the targets, and their places along the axis `along`."""

    outputs: Array
    places: Array
    along: str
    title: str
    log: bool

    @property
    def is_geometric(self) -> bool:
        """Whether the places are far more evenly spaced in their logarithms than as they are."""
        if self.places[0] <= 0:
            return False
        steps = np.diff([self.places, np.log(self.places)])
        plain, logged = steps.max(axis=1) / steps.mean(axis=1)
        return bool(plain > MORE_EVEN * logged)


def find_curves(targets: Sequence[Column], Y: Array) -> list[Curve]:
    """Targets whose names differ only in their numbers, and whose neighbours move together in Y."""
    families: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for at, target in enumerate(targets):
        families[tuple(_NUMBER.split(target.name))].append(at)
    curves = [
        _curve(targets, np.array(outputs), words)
        for words, outputs in families.items()
        if len(outputs) >= FEWEST_POINTS
    ]
    return [curve for curve in curves if _is_smooth(Y[:, curve.outputs])]


def separate_outputs(count: int, curves: Sequence[Curve]) -> list[int]:
    """The positions, among `count` outputs, of those on no curve."""
    return sorted(set(range(count)).difference(*(curve.outputs.tolist() for curve in curves)))


def outputs_title(targets: Sequence[Column], curves: Sequence[Curve]) -> str:
    separate = [target_title(targets[at]) for at in separate_outputs(len(targets), curves)]
    return listed([f"the curve {curve.title}" for curve in curves] + separate)


def _curve(targets: Sequence[Column], outputs: Array, words: tuple[str, ...]) -> Curve:
    """If one number tells the points apart, it is their place. A field's go by their order."""
    numbers = np.array([[*map(float, _NUMBER.findall(targets[at].name))] for at in outputs])
    places, along = np.arange(1.0, len(outputs) + 1), "point"
    for k, values in enumerate(numbers.T):
        if len(np.unique(values)) == len(values):
            places, along = values, _axis_name(words, k) or along
    outputs, places = outputs[np.argsort(places)], np.sort(places)
    first, last = (target_title(targets[at]) for at in outputs[[0, -1]])
    title = " to ".join(end.removeprefix("column ") for end in (first, last))
    return Curve(outputs, places, along, title, all(targets[at].log for at in outputs))


def _axis_name(words: tuple[str, ...], k: int) -> str:
    """For the number after word k: 'x' from 'p(x=0.5)', 't' from 't05', 'at … h' from 'at 2 h'."""
    if variable := re.search(r"([^\W_]+) *= *$", words[k]):
        return variable[1]
    return " … ".join(filter(None, (word.strip("_-=. ") for word in words)))


def _is_smooth(Y: Array) -> bool:
    """Rows that are too few or too alike to tell are given the benefit of the doubt."""
    Y = Y[:, np.ptp(Y, axis=0) > 0]
    if Y.shape[1] < 2:
        return True
    Z = (Y - Y.mean(axis=0)) / Y.std(axis=0)
    return bool(np.median((Z[:, 1:] * Z[:, :-1]).mean(axis=0)) >= SMOOTH)
