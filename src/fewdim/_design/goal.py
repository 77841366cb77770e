"""What a study is for: its objectives, and the limits on its outputs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from fewdim._data.columns.runs import OWN_COLUMNS
from fewdim._math.arrays import Array
from fewdim._space.constraints import limit_ends
from fewdim._text.wording import quoted

Sense = Literal["minimize", "maximize", "learn"]
# With more goals nearly every run is unbeaten, and a front's boxes are too many to sum.
MOST_GOALS = 4


class Objective(NamedTuple):
    sense: Sense
    output: str


@dataclass(frozen=True)
class Goal:
    """Rows Y have a column for each of `outputs`. An infinite limit is no limit."""

    objectives: tuple[Objective, ...]
    limits: Mapping[str, tuple[float, float]]

    @classmethod
    def checked(cls, goals: Mapping[Sense, Any], limits: Any, inputs: Sequence[str]) -> Self:
        """From a user's arguments. Each of `goals` is None, a name or a list of names."""
        given = [
            Objective(sense, name)
            for sense, names in goals.items()
            if names is not None
            for name in (names if isinstance(names, list | tuple) else [names])
        ]
        if not given or (len(given) > 1 and any(sense == "learn" for sense, _ in given)):
            raise ValueError("Give outputs to minimize or maximize, or exactly one to learn.")
        if len(given) > MOST_GOALS:
            raise ValueError(
                f"A study takes at most {MOST_GOALS} goals, but was given {len(given)}. Put limits "
                "on the other outputs."
            )
        if not isinstance(limits := {} if limits is None else limits, Mapping):
            raise ValueError("limits must be a dict, such as {'stress': (None, 200)}.")
        if taken := set(OWN_COLUMNS).intersection(inputs):
            raise ValueError(f"A study keeps the column {quoted(min(taken))}. Rename that input.")
        for name in (*(objective.output for objective in given), *limits):
            if not isinstance(name, str) or not name.strip() or name in OWN_COLUMNS:
                raise ValueError(f"{name!r} cannot be the name of an output.")
            if name in inputs:
                raise ValueError(
                    f"{quoted(name)} is an input, but a goal or a limit must name an output."
                )
            if sum(name == output for _, output in given) > 1:
                raise ValueError(f"{quoted(name)} is given as a goal twice.")
        return cls(tuple(given), {name: limit_ends(name, ends) for name, ends in limits.items()})

    @property
    def outputs(self) -> list[str]:
        """Those of the objectives, and then the other limited ones."""
        return list(dict.fromkeys([*(output for _, output in self.objectives), *self.limits]))

    @property
    def learns(self) -> bool:
        """Whether the runs are to improve a model, so that none of them is the best."""
        return any(sense == "learn" for sense, _ in self.objectives)

    @property
    def trades_off(self) -> bool:
        """Whether there are several goals, and so a front in place of a best run."""
        return len(self.objectives) > 1

    @property
    def highest_costs(self) -> Array:
        """(objectives,): the most that its limit lets each cost be."""
        ends = [self.limits.get(output, (-math.inf, math.inf)) for _, output in self.objectives]
        return np.asarray(self.costs(np.array(ends).T).max(axis=0))

    @property
    def ends(self) -> Array:
        """(2, m): the lower and the upper limits."""
        return np.array(list(self.limits.values()), dtype=float).reshape(-1, 2).T

    def costs(self, Y: Array) -> Array:
        """(n, objectives): their outputs, negated where they are to be maximized."""
        signs = [-1 if sense == "maximize" else 1 for sense, _ in self.objectives]
        return np.asarray(Y[:, : len(signs)] * signs)

    def limited(self, Y: Array) -> Array:
        return Y[:, [self.outputs.index(name) for name in self.limits]]

    def within_limits(self, Y: Array) -> Array:
        (lower, upper), limited = self.ends, self.limited(Y)
        return np.asarray(((lower <= limited) & (limited <= upper)).all(axis=1))
