"""What the user has fixed, and how wide each effort searches."""

from dataclasses import dataclass, replace

from fewdim._solvers.problem import Setting

# Diagonal layers in a sparse network: with two, an input's cost is its weight to the power 2/3.
GATES = 2


@dataclass(frozen=True)
class Effort:
    #: (depth, gates, softness) of each path from a random start.
    recipes: tuple[tuple[int, int, float], ...]
    #: The solver's steps in one stage.
    steps: int
    #: What alpha is divided by from one stage to the next.
    alpha_step: float
    #: Stages without a gain that end a path from a random start.
    patience: int
    #: The kinks' widths that are tried once the directions are found.
    softnesses: tuple[float, ...]
    #: The most rounds of moves from the best candidate.
    polishes: int
    #: The most candidates in the final average.
    picks: int


EFFORTS = {
    "quick": Effort(((4, 1, 1.0),), 3, 10.0, 1, (0.1, 8.0), 0, 2),
    "normal": Effort(
        ((2, GATES, 1.0), (4, 0, 1.0), (2, 0, 0.2)), 6, 10**0.5, 2, (0.1, 1.0, 8.0), 3, 8
    ),
    "thorough": Effort(
        ((2, GATES, 1.0), (4, 0, 1.0), (2, 0, 0.2), (4, GATES, 1.0), (8, 0, 0.3)),
        12,
        10**0.5,
        3,
        (0.1, 1.0, 8.0),
        6,
        12,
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

    def pinned(self, setting: Setting) -> Setting:
        """`setting` with what the user has fixed. A fixed alpha is still approached from above."""
        gates = {None: setting.gates, True: setting.gates or GATES, False: 0}[self.sparse]
        return replace(
            setting,
            depth=self.depth or setting.depth,
            alpha=max(setting.alpha, self.alpha or 0),
            softness=setting.softness if self.smoothness is None else self.smoothness,
            gates=gates,
        )

    def allow(self, setting: Setting) -> bool:
        """Whether a candidate of this setting may be chosen."""
        return self.alpha is None or setting.alpha == self.alpha
