"""Every setting of the search, the ensemble, the choice of rank and the refit."""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple, Self

from fewdim._solvers.config import SolverConfig
from fewdim._solvers.cost import gauss_newton_flops
from fewdim._solvers.problem import ANY_RANK, Hyperparameters

# Diagonal layers in a sparse network. With two, an input costs its weight to the power 2/3.
SPARSE_GATES = 2
# A ratio to the mean squared error that no row reaches. Infinity times an error of 0 would be NaN.
NO_ROW_IS_HARD = 1e12


class Start(NamedTuple):
    """The kind of network on one path from random weights."""

    depth: int
    gates: int
    softness: float


@dataclass(frozen=True, kw_only=True)
class SearchConfig(SolverConfig):
    """The defaults are those of ``effort="normal"``. Change any with `dataclasses.replace`."""

    # Folds.

    #: No further fold is trained once this many rows are held out, in effectively this many
    #: independent clusters. That is enough to compare candidates.
    enough_test_rows: int = 1000
    enough_test_clusters: int = 100
    #: The most rows that a fold holds out. More would hardly sharpen a comparison.
    max_test_rows: int = 10_000

    # The networks.

    #: One path suits few inputs, one few directions, and one a smooth function of many.
    starts: tuple[Start, ...] = (
        Start(2, SPARSE_GATES, 1.0),
        Start(4, 0, 1.0),
        Start(2, 1, 4.0),
    )
    #: Given gradients add two paths, which take them as a hint and as the equals of the values.
    gradient_weights: tuple[float, ...] = (0.03, 0.5)
    #: The most units in a network on a small table.
    width: int = 32
    #: More rows can determine more kinks. From this many, the width grows with the square root of
    #: their number, until it has doubled.
    width_growth_rows: int = 500
    #: With more inputs than this, every network has linear layers of at most this rank, which keeps
    #: its weights few.
    wide_inputs: int = 200
    wide_rank: int = 16
    #: On a table with far more inputs than rows, each fold's gates choose among this many inputs.
    screened_inputs: int = 96

    # The path over alpha.

    #: The solver's steps in one stage. A warm start needs few. Once the rank is constrained, steps
    #: cost less and the fit can be more exact, so there are more. So there are with gradients.
    steps: int = 4
    constrained_steps: int = 6
    #: Few directions survive this alpha on standardised data, so a path starts here, or at
    #: 1 / sqrt(rows), the size of the noise, if that is less.
    first_alpha: float = 3e-2
    #: Under this alpha, round-off would outweigh the penalty.
    last_alpha: float = 1e-10
    #: Alpha is divided by this from one stage to the next.
    alpha_step: float = 10**0.5
    #: Whether a path whose first stage stays the best of all goes on to higher alphas. That pays
    #: where the rows barely determine the directions.
    raises_alpha: bool = True
    #: A stage improves on its path if its held-out loss is under this fraction of the path's least.
    improvement_ratio: float = 0.98
    #: A path ends after this many stages in a row without improvement.
    patience: int = 2
    #: A held-out loss under this is an exact fit, which leaves nothing to improve.
    exact_loss: float = 1e-7
    #: A path ends once its penalty is under this fraction of its held-out loss. A lower alpha would
    #: only keep useless units alive, and those spoil extrapolation.
    negligible_penalty: float = 0.03
    #: The relative size at which dead directions are revived while the rank is free.
    perturbation: float = 0.1
    #: Two held-out losses tie within the first ratio, and clearly differ beyond the second.
    tie_ratio: float = 1.1
    clear_ratio: float = 1.3

    # Narrowing, refining and polishing.

    #: The ranks that are trained. Others are reached by projecting a network of free rank.
    ranks: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 8, 12)
    #: Once the rank is constrained, the least depth that has a linear layer converges best.
    constrained_depth: int = 3
    #: Sharp, round and very smooth kinks, which are tried once the directions are found.
    softnesses: tuple[float, ...] = (0.1, 1.0, 8.0)
    #: The moves from the best candidate, and the most rounds of them.
    polish_moves: tuple[str, ...] = ("further", "higher rank", "lower rank")
    polish_rounds: int = 5
    #: Polishing multiplies the softness of smooth kinks by this.
    softness_step: float = 4.0
    #: Polishing turns sharp kinks into ReLUs, at an alpha of at least this times the held-out loss.
    #: That clears out the units that only imitated a kink together.
    relu_alpha_factor: float = 0.1

    # The wide layer.

    wide_layer: bool = True
    #: It is given up if the logarithm of its first fold's loss exceeds the best network's by this
    #: over the root of the fold's rows. That is about four standard errors for heavy-tailed errors.
    hopeless_margin: float = 8.0

    # Restarts, where the rows barely determine a subspace.

    #: The ranks that may be searched. Each costs several times the rest of the fit.
    restart_ranks: tuple[int, ...] = ()
    #: A rank is searched if the rows for each coordinate of its subspace are in this range. With
    #: fewer, wrong subspaces fit as well. With more, the paths find the right one.
    rows_per_coordinate: tuple[float, float] = (1.4, 3.0)
    #: The time grows with the cube of the rows, so there may be at most this many.
    max_restart_rows: int = 130
    #: A held-out loss under this shows that the main directions are found already.
    restart_loss: float = 0.1
    #: The folds are divided into about this many, so that each trains on nearly all the rows.
    restart_folds: int = 15

    # Large tables.

    #: Where one step of a network of full width would cost more operations than this, the search
    #: takes fewer and longer stages on fewer folds. Such a table has many rows, so its held-out
    #: loss is flat in alpha and has little noise.
    costly_step: float = 3e8
    #: The ensemble's size times the rows is kept under this. Averaging lowers variance, of
    #: which a large table leaves little, and each member costs passes over all the rows.
    max_ensemble_rows: int = 30_000

    # Several outputs.

    #: Up to the first number, each output is also fitted alone. Past the second, the joint search
    #: is on principal components, since its time grows faster than the outputs do.
    separate_outputs: int = 32
    uncompressed_outputs: int = 8
    #: Of more outputs, at most this many are fitted alone, for being unlike their neighbours.
    lone_outputs: int = 6
    #: Past this many outputs, those fits have no wide layer: each unit has a weight for them all.
    wide_layer_outputs: int = 500
    #: The components of one search, and the fewest and the most searches. Past the fewest, a search
    #: needs components that hold this share of the standardised outputs' variance.
    components_per_search: int = 3
    component_searches: tuple[int, int] = (2, 4)
    unsearched_share: float = 0.1
    #: A lower rank may leave no more than the rest of this share of the outputs clearly worse.
    guarded_outputs: float = 0.98

    # The ensemble.

    #: The most candidates in the final average.
    ensemble_size: int = 8
    #: Forward selection takes this many steps, under each of this many random weightings of the
    #: rows, so that a few odd rows cannot decide it.
    forward_steps: int = 6
    n_bags: int = 32
    #: The shape of the gamma distribution of those weights. Shape 1 is the Bayesian bootstrap. A
    #: lower one varies them more, and so spreads the ensemble over more candidates.
    bag_shape: float = 0.5
    #: A row counts half in that selection once the better candidates miss it by this many times
    #: their mean squared error. A row at the edge of the data would otherwise decide alone.
    hard_row_ratio: float = 2.0

    # The choice of rank.

    #: Ranks are scored up to this one, for as long as the mean squared gradient in the directions
    #: that are left is at least this fraction of the held-out loss. Less cannot change the choice.
    max_scored_rank: int = 48
    weakest_directions: float = 0.02
    #: A lower rank may lose this many standard errors of its row-by-row difference from the best.
    paired_standard_errors: float = 0.5
    #: It may also lose this fraction of the error. An ensemble's members differ a little, which
    #: shows as further directions that are worth a steady few percent.
    rank_tolerance: float = 0.04
    #: Over n held-out values, it may also lose `selection_bias / n` of the error, up to the cap.
    #: Choosing an ensemble fits it to the held-out rows as a few parameters would, and a higher
    #: rank has more candidates to choose from. On planted tables of 60 to 100 rows, a smaller
    #: allowance leaves spurious directions. On smaller tables, a higher cap drops true ones.
    selection_bias: float = 12
    max_selection_bias: float = 0.15
    #: A constant has no such luck at all, so a first direction must gain this over the number of
    #: independent values, up to a higher cap. From about 60 of them, a standard error is more.
    bias_over_constant: float = 9
    max_bias_over_constant: float = 0.4

    # The refit and the final network.

    #: A member of weight w is refitted from ``refit_starts * ensemble_size * w`` of its folds'
    #: networks, so that the time goes to the members that matter.
    refit_starts: float = 2.5
    #: A refitted ReLU network gets new units this many times at most, while each time lowers its
    #: objective by this fraction.
    regrowths: int = 4
    regrowth_gain: float = 0.01
    #: A refit whose objective is over this multiple of the member's best is in a poor local
    #: minimum, and is left out.
    poor_minimum_ratio: float = 1.25
    #: At a fixed rank, single networks compete with their average if projecting it adds this
    #: fraction of the held-out loss to its training loss, since they then disagree on the subspace.
    #: With separate fits, projecting may cost an output this much more than it did in the folds.
    projection_tolerance: float = 0.1
    #: The steps of the refit on over twice `max_train_rows`. From the search's estimate, a few
    #: Newton steps gain all that the further rows offer.
    large_refit_steps: int = 2
    #: The rows that gradients are averaged over. More would hardly change the mean.
    projection_rows: int = 4000
    #: A sparse model drops the inputs that together are worth under this fraction of its error.
    weak_input_tolerance: float = 0.04
    #: Units are pruned if together they move the prediction by under this fraction of its error.
    prune_tolerance: float = 0.01

    def for_table(self, n: int, d: int) -> Self:
        """These settings, adapted to the cost of a table of n rows and d inputs.

        On a costly table no path starts with very smooth kinks, which first-order steps fit poorly.
        They are still tried once the rank is found.
        """
        size = min(self.ensemble_size, max(self.max_ensemble_rows // n, 1))
        weights = self.width_for(n) * (min(d, n) + 2)
        if gauss_newton_flops(n, weights, 2 * self.width + min(d, n)) < self.costly_step:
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
            wide_layer=False,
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
            wide_layer=False,
            restart_ranks=(),
        )

    def steps_for(self, hyper: Hyperparameters) -> int:
        more = hyper.rank < ANY_RANK or hyper.gradient_weight
        return self.constrained_steps if more else self.steps

    def width_for(self, n: int) -> int:
        """The most units in a network that is trained on n rows."""
        return int(self.width * min(max(n / self.width_growth_rows, 1) ** 0.5, 2))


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
        wide_layer=False,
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
        restart_ranks=(1, 2, 3),
        ensemble_size=12,
    ),
}
