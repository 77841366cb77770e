"""What the user has fixed, and how wide each effort searches."""

from dataclasses import dataclass, replace
from math import ceil

from fewdim._solvers.problem import Hyperparameters

# Diagonal layers in a sparse network: with two, an input's cost is its weight to the power 2/3.
GATES = 2
# From this many rows the held-out loss is flat in alpha and free of flukes, so the search strides,
# and leaves very smooth kinks, which first-order steps fit poorly, until the rank is found.
MANY_ROWS = 5000
# Averaging lowers variance, of which a large table leaves little, and each part costs passes over
# all its rows. So the parts times the rows are kept under this.
AVERAGED_ROWS = 30_000


@dataclass(frozen=True)
class Effort:
    #: (depth, gates, softness) of each path from a random start.
    recipes: tuple[tuple[int, int, float], ...]
    #: The most units in a network on a small table.
    width: int
    #: The solver's steps in one stage.
    steps: int
    #: What alpha is divided by from one stage to the next.
    alpha_step: float
    #: A stage gains if it brings the held-out loss under this share of its path's least.
    gain: float
    #: Stages without a gain that end a path from a random start.
    patience: int
    #: The kinks' widths that are tried once the directions are found.
    softnesses: tuple[float, ...]
    #: The most rounds of moves from the best candidate.
    polishes: int
    #: The most candidates in the final average.
    picks: int

    def for_rows(self, n: int) -> "Effort":
        """This effort on a table of n rows."""
        if n < MANY_ROWS:
            return self
        return replace(
            self,
            recipes=tuple(recipe for recipe in self.recipes if recipe[2] <= 1),
            steps=ceil(self.steps * 2 / 3),
            alpha_step=max(self.alpha_step, 10.0),
            gain=max(self.gain**8, 0.8),
            patience=max(self.patience - 1, 1),
            polishes=ceil(self.polishes * 2 / 3),
            picks=min(self.picks, max(AVERAGED_ROWS // n, 1)),
        )


# For a few inputs, for a few directions, for kinks, and for a smooth function of many.
RECIPES = ((2, GATES, 1.0), (4, 0, 1.0), (2, 0, 0.2), (2, 1, 4.0))

EFFORTS = {
    "quick": Effort(
        recipes=((4, GATES, 1.0),),
        width=16,
        steps=3,
        alpha_step=10.0,
        gain=0.9,
        patience=1,
        softnesses=(0.1, 8.0),
        polishes=0,
        picks=2,
    ),
    "normal": Effort(
        recipes=RECIPES,
        width=32,
        steps=6,
        alpha_step=10**0.5,
        gain=0.98,
        patience=2,
        softnesses=(0.1, 1.0, 8.0),
        polishes=3,
        picks=8,
    ),
    "thorough": Effort(
        recipes=(*RECIPES, (2, 1, 1.0), (4, GATES, 1.0), (8, 0, 0.3)),
        width=48,
        steps=12,
        alpha_step=10**0.5,
        gain=0.99,
        patience=3,
        softnesses=(0.1, 1.0, 8.0),
        polishes=6,
        picks=12,
    ),
}


@dataclass(frozen=True)
class Options:
    """None leaves a choice to the search."""

    rank: int | None = None
    depth: int | None = None
    alpha: float | None = None
    width: int | None = None
    smoothness: float | None = None
    sparse: bool | None = None
    effort: Effort = EFFORTS["normal"]

    def constrain(self, hyper: Hyperparameters) -> Hyperparameters:
        """`hyper` with what the user has fixed. A fixed alpha is still approached from above."""
        gates = {None: hyper.gates, True: hyper.gates or GATES, False: 0}[self.sparse]
        return replace(
            hyper,
            depth=self.depth or hyper.depth,
            alpha=max(hyper.alpha, self.alpha or 0),
            softness=hyper.softness if self.smoothness is None else self.smoothness,
            gates=gates,
        )

    def allow(self, hyper: Hyperparameters) -> bool:
        """Whether a candidate of this setting may be chosen."""
        return self.alpha is None or hyper.alpha == self.alpha
