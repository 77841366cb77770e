"""The user's choices, and the settings that an effort, a kind of table or an ablation changes.

Any other number is a constant beside its use.
"""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple, Self

from fewdim._solvers.config import SolverConfig
from fewdim._solvers.gauss_newton import gauss_newton_flops
from fewdim._solvers.problem import ANY_RANK, Hyperparameters

# Diagonal layers in a sparse network. With two, an input costs its weight to the power 2/3.
SPARSE_GATES = 2
# A ratio to the mean squared error that no row reaches. Infinity times an error of 0 would be NaN.
NO_ROW_IS_HARD = 1e12
# More rows can determine more kinks. From this many, the width grows with the square root of their
# number, until it has doubled.
WIDTH_GROWTH_ROWS = 500
# A table is costly if one step of a network of full width takes more operations than this.
COSTLY_STEP = 3e8
# The ensemble's size times the rows is kept under this. Averaging lowers variance, of which a large
# table leaves little, and each member costs passes over all the rows.
MAX_ENSEMBLE_ROWS = 30_000


class Start(NamedTuple):
    """The kind of network on one path from random weights."""

    depth: int
    gates: int
    softness: float


@dataclass(frozen=True, kw_only=True)
class SearchConfig(SolverConfig):
    """The defaults are those of ``effort="normal"``. Change any with `dataclasses.replace`."""

    # Rows.

    #: No further fold is trained once this many rows are held out, enough to compare candidates.
    enough_test_rows: int = 1000
    #: The most rows that a fold holds out, and that gradients are averaged over. More would cost
    #: memory, and hardly change a mean.
    max_test_rows: int = 10_000
    projection_rows: int = 4000

    # The paths over alpha.

    #: One path suits few inputs, one few directions, and one a smooth function of many.
    starts: tuple[Start, ...] = (
        Start(2, SPARSE_GATES, 1.0),
        Start(4, 0, 1.0),
        Start(2, 1, 4.0),
    )
    #: The most units in a network on a small table.
    width: int = 32
    #: The solver's steps in one stage. A warm start needs few. Once the rank is constrained, steps
    #: cost less and the fit can be more exact, so there are more. So there are with gradients.
    steps: int = 4
    constrained_steps: int = 6
    #: Few directions survive this alpha on standardised data, so a path starts here, or at
    #: 1 / sqrt(rows), the size of the noise, if that is less.
    first_alpha: float = 3e-2
    #: Alpha is divided by this from one stage to the next.
    alpha_step: float = 10**0.5
    #: Whether a path whose first stage stays the best of all goes on to higher alphas. That pays
    #: where the rows barely determine the directions.
    raises_alpha: bool = True
    #: A stage improves on its path if its held-out loss is under this fraction of the path's least.
    improvement_ratio: float = 0.98
    #: A path ends after this many stages in a row without improvement.
    patience: int = 2
    #: A path ends once its penalty is under this fraction of its held-out loss. A lower alpha would
    #: only keep useless units alive, and those spoil extrapolation.
    negligible_penalty: float = 0.03
    #: The relative size at which dead directions are revived while the rank is free.
    perturbation: float = 0.1

    # The later phases.

    #: The ranks that are trained. Others are reached by projecting a network of free rank.
    ranks: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 8, 12)
    #: Sharp, round and very smooth kinks, which are tried once the directions are found.
    softnesses: tuple[float, ...] = (0.1, 1.0, 8.0)
    #: The most rounds of polishing, and whether they try one direction more and one fewer.
    polish_rounds: int = 5
    polishes_rank: bool = True
    #: Whether a layer of random features joins the candidates.
    random_features: bool = True
    #: Whether quadratic response surfaces do, and links that are linear in their coefficients.
    surfaces: bool = True
    links: bool = True
    #: The operations that the links' hopping may take, if no network explains anything.
    hopping_budget: float = 1.2e9
    #: Folds that miss a subspace which all the rows reveal are divided into about this many, or
    #: left alone at 0. A link of infinitely many kinks then takes this many hops on all the rows.
    divided_folds: int = 15
    kink_hops: int = 20

    # The ensemble and its refit.

    #: The most candidates in the final average.
    ensemble_size: int = 8
    #: A row counts half in their selection once the better candidates miss it by this many times
    #: their mean squared error. A row at the edge of the data would otherwise decide alone.
    hard_row_ratio: float = 2.0
    #: A member of weight w is refitted from ``refit_starts * ensemble_size * w`` of its folds'
    #: networks, so that the time goes to the members that matter.
    refit_starts: float = 2.5
    #: A refitted ReLU network gets new units this many times at most.
    regrowths: int = 4

    def for_table(self, n: int, d: int) -> Self:
        """These settings, adapted to the cost of a table of n rows and d inputs.

        A costly table has many rows, so its held-out loss is flat in alpha and has little noise.
        The search takes fewer and longer stages on fewer folds. No path starts with very smooth
        kinks, which first-order steps fit poorly, but they are tried once the rank is found.
        """
        size = min(self.ensemble_size, max(MAX_ENSEMBLE_ROWS // n, 1))
        weights = self.width_for(n) * (min(d, n) + 2)
        if gauss_newton_flops(n, weights, 2 * self.width + min(d, n)) < COSTLY_STEP:
            return replace(self, ensemble_size=size)
        return replace(
            self,
            enough_test_rows=ceil(self.enough_test_rows * 2 / 5),
            starts=tuple(start for start in self.starts if start.softness <= 1) or self.starts,
            steps=ceil(self.steps * 2 / 3),
            constrained_steps=ceil(self.constrained_steps * 2 / 3),
            alpha_step=max(self.alpha_step, 10.0),
            improvement_ratio=max(self.improvement_ratio**8, 0.8),
            patience=max(self.patience - 1, 1),
            polish_rounds=ceil(self.polish_rounds / 3),
            regrowths=0,
            ensemble_size=size,
        )

    def for_components(self) -> Self:
        """These settings, for a short search that only has to supply directions and units."""
        return replace(
            self,
            starts=self.starts[: ceil(len(self.starts) / 3)],
            width=ceil(self.width * 3 / 4),
            alpha_step=max(self.alpha_step, 10.0),
            patience=max(self.patience - 1, 1),
            polish_rounds=self.polish_rounds // 6,
            surfaces=False,
            links=False,
            random_features=False,
            regrowths=0,
            ensemble_size=ceil(self.ensemble_size / 3),
        )

    def for_stream(self, constant_loss: float) -> Self:
        """These settings, for a search whose one best network is then trained in passes.

        The passes take most of the time and cannot mend a poor choice, so the search goes further.
        If nearly all rows are of one class, even a constant has little loss, and the usual first
        alpha would leave no unit alive. The other rows are all hard, so hard rows count in full.
        """
        return replace(
            self,
            first_alpha=self.first_alpha * min(constant_loss or 1, 1),
            constrained_steps=ceil(self.constrained_steps * 5 / 2),
            polish_rounds=2 * self.polish_rounds,
            ensemble_size=1,
            hard_row_ratio=NO_ROW_IS_HARD,
            random_features=False,
            surfaces=False,
            links=False,
        )

    def steps_for(self, hyper: Hyperparameters) -> int:
        more = hyper.rank < ANY_RANK or hyper.gradient_weight
        return self.constrained_steps if more else self.steps

    def width_for(self, n: int) -> int:
        """The most units in a network that is trained on n rows."""
        return int(self.width * min(max(n / WIDTH_GROWTH_ROWS, 1) ** 0.5, 2))


EFFORTS = {
    "quick": SearchConfig(
        starts=(Start(4, SPARSE_GATES, 1.0),),
        width=16,
        steps=3,
        constrained_steps=3,
        alpha_step=10.0,
        improvement_ratio=0.9,
        patience=1,
        softnesses=(0.1, 8.0),
        polish_rounds=0,
        surfaces=False,
        links=False,
        random_features=False,
        regrowths=0,
        ensemble_size=2,
    ),
    "normal": SearchConfig(),
    "thorough": SearchConfig(
        starts=(
            *SearchConfig.starts,
            Start(2, 0, 0.2),
            Start(2, 1, 1.0),
            Start(4, SPARSE_GATES, 1.0),
            Start(8, 0, 0.3),
        ),
        width=48,
        steps=12,
        constrained_steps=12,
        improvement_ratio=0.99,
        patience=3,
        polish_rounds=6,
        hopping_budget=5e9,
        divided_folds=30,
        kink_hops=400,
        ensemble_size=12,
    ),
}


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
