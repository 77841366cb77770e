"""The hyperparameters that the user has fixed, and the settings of the search for the rest."""

from dataclasses import dataclass, replace

from fewdim._fit.config import EFFORTS, SPARSE_GATES, SearchConfig
from fewdim._solvers.problem import Hyperparameters


@dataclass(frozen=True)
class Options:
    """A value of None leaves that choice to the search."""

    rank: int | None = None
    depth: int | None = None
    alpha: float | None = None
    width: int | None = None
    smoothness: float | None = None
    sparse: bool | None = None
    config: SearchConfig = EFFORTS["normal"]

    @property
    def fixes_networks(self) -> bool:
        """Whether the user has fixed anything but the rank."""
        fixed = self.depth, self.alpha, self.width, self.smoothness, self.sparse
        return any(value is not None for value in fixed)

    def constrain(self, hyper: Hyperparameters) -> Hyperparameters:
        """`hyper` with what the user has fixed. A fixed alpha is still approached from above."""
        gates = {None: hyper.gates, True: hyper.gates or SPARSE_GATES, False: 0}[self.sparse]
        return replace(
            hyper,
            depth=self.depth or hyper.depth,
            alpha=max(hyper.alpha, self.alpha or 0),
            softness=hyper.softness if self.smoothness is None else self.smoothness,
            gates=gates,
        )

    def allows(self, hyper: Hyperparameters) -> bool:
        """Whether a candidate with these hyperparameters may be chosen."""
        return self.alpha is None or hyper.alpha == self.alpha
