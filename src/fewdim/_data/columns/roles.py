"""The role that the user gave each column."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fewdim._data.columns.patterns import choose, other_points, strays
from fewdim._data.encoding.learning import AUTO
from fewdim._text.cells import folded
from fewdim._text.names import Names
from fewdim._text.wording import named


@dataclass(frozen=True)
class Request:
    """The columns that the user named, as typed. Each text in a sequence is a list."""

    targets: Sequence[str]
    inputs: Sequence[str] = ()
    drop: Sequence[str] = ()
    log: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weights: str | None = None
    groups: str | None = None
    drop_missing: bool = False
    impute: bool = False
    classify: bool = False


class Roles:
    """The positions of the columns that the user named, and of those that are still `free`."""

    def __init__(self, names: Names, request: Request) -> None:
        self.names = names.names
        self.weights = [] if request.weights is None else [names.find(request.weights)]
        self.groups = [] if request.groups is None else [names.find(request.groups)]
        logs = names.split(request.log)
        forced = [name for name in logs if folded(name) != AUTO or names.match(name) is not None]
        self.log, self.auto_log = set(choose(names, forced).positions), len(forced) < len(logs)
        self.categorical = set(choose(names, request.categorical).positions)
        targets, chosen, dropped = (
            choose(names, lists) for lists in (request.targets, request.inputs, request.drop)
        )
        # A name beats a pattern. Among patterns, --drop comes first and --inputs last.
        special = {*self.weights, *self.groups}
        drop = dropped.without(targets.spelled | chosen.spelled).positions
        targets = targets.without({*special, *drop, *chosen.spelled, *self.categorical})
        self.targets, self._matched = targets.positions, targets.matched
        inputs = chosen.without({*special, *drop, *self.targets}).positions
        if not self.targets or (request.inputs and not inputs):
            raise ValueError(f"{'--inputs' if self.targets else '--target'} names no column.")
        others = {"inputs": inputs, "drop": drop, "weights": self.weights, "groups": self.groups}
        for flag, positions in others.items():
            if both := set(positions) & set(self.targets):
                raise ValueError(f"{self._named(both)} cannot be in both --target and --{flag}.")
        if both := set(inputs) & set(drop):
            raise ValueError(f"{self._named(both)} cannot be in both --inputs and --drop.")
        self.inputs = inputs
        taken = {*self.targets, *drop, *self.weights, *self.groups}
        self.free = [at for at in range(len(self.names)) if at not in taken]

    @property
    def notes(self) -> list[str]:
        """What a pattern or range took that the user may not have meant."""
        if not (odd := strays(self.names, self._matched)):
            return []
        return [
            f"--target also takes {self._named(set(odd))}, beside the numbered columns. To take "
            "only those, give them as a range, FIRST:LAST."
        ]

    def unnamed_points(self, inputs: list[int]) -> tuple[list[int], list[str]]:
        """The default inputs to leave out as points of the targets' curve, and any note on them.

        They stay if the targets were named one by one, or if no other input is left.
        """
        points = other_points(self.names, self.targets, inputs)
        others_remain = len(points) < len(inputs)
        if self._matched and others_remain:
            return points, []
        if not points or not (others_remain or len(self.targets) > 1):
            return [], []
        return [], [
            f"The inputs include {self._named(set(points))}, numbered like --target. If they are "
            "outputs too, add them to --target or --drop, which take patterns such as 't*'."
        ]

    def _named(self, positions: set[int]) -> str:
        return named(self.names[at] for at in sorted(positions))

    def check(self, inputs: list[int], textual: set[int]) -> None:
        if wrong := self.categorical - set(inputs):
            raise ValueError(f"--categorical takes inputs, not {self._named(wrong)}.")
        if wrong := self.log - ({*inputs, *self.targets} - textual):
            raise ValueError(f"--log takes numeric inputs and targets, not {self._named(wrong)}.")
        counts = Counter(self.names[at] for at in inputs + self.targets)
        if twice := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"Several columns are called {named(twice)}. Give each its own name.")
