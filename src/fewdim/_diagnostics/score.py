"""Whether the held-out score shows anything, and whether the rows were enough to tell."""

from collections.abc import Iterator

import numpy as np

from fewdim._model.finding import Finding
from fewdim._model.numeric import NumericModel
from fewdim._text.wording import counted

# A score must beat a constant's by this many standard errors to count.
STANDARD_ERRORS = 2

# Under this many rows, even a good held-out score can be luck.
FEWEST_ROWS = 20

# With fewer rows than this for each input, a fit that finds little may just lack rows.
ROWS_PER_INPUT = 5

# Shares of the way from a constant's score to a perfect one. A weak fit leaves most unexplained,
# and a strong one on few rows is not luck.
WEAK, STRONG = 0.5, 0.9


class HeldOutScore:
    """A model's held-out score, weighed against a constant's."""

    def __init__(self, numeric: NumericModel, is_classification: bool) -> None:
        self.rank, self.n = len(numeric.loadings), int(numeric.n_distinct_rows)
        self.score = float(numeric.rank_scores[self.rank])
        self.error = float(np.nan_to_num(numeric.rank_scores_se[self.rank]))
        # A constant's held-out R² is a little under 0, which is no credit to a model.
        self.constant = max(float(numeric.rank_scores[0]), 0)
        self.gain = self.score - self.constant
        self.skill = self.gain / (1 - self.constant) if self.constant < 1 else 0
        self.found = self.rank > 0 and self.gain > STANDARD_ERRORS * self.error
        # A rare class may never be the likeliest, and yet its probability depend on the inputs.
        self.odds_only = (
            is_classification
            and not self.found
            and numeric.loss_gain > STANDARD_ERRORS * numeric.loss_gain_se
        )


def few_rows(
    held_out: HeldOutScore, n_inputs: int, has_outliers: bool = False, n_designs: int | None = None
) -> Iterator[Finding]:
    """A finding if the rows are too few to trust what was found, or to trust that nothing was.

    Where the rows repeat `n_designs` designs, those count: a replicate shows no new direction.
    """
    n, some = n_designs or held_out.n, held_out.found or held_out.odds_only
    thin = n < ROWS_PER_INPUT * n_inputs and held_out.skill < STRONG
    # The score may be so uncertain that it could hide a fit that is more than weak. An outlier
    # blurs it too, and more rows are no cure for that.
    blurred = STANDARD_ERRORS * held_out.error > WEAK * (1 - held_out.constant)
    if n < FEWEST_ROWS or thin or (blurred and not some and not has_outliers):
        doubt = "be sure of the directions" if some else "tell whether there is structure"
        luck = " Even a good held-out score can be luck." * (n < FEWEST_ROWS and some)
        size, unit = counted(held_out.n, "distinct row"), "rows"
        if n < held_out.n:
            size, unit = f"{counted(n, 'design')} in {size}", "designs"
        yield Finding(
            "few_rows",
            f"With {size} for {counted(n_inputs, 'input')}, the samples are too few to {doubt}."
            f"{luck} Try {max(ROWS_PER_INPUT * n_inputs, 2 * n, FEWEST_ROWS):,} {unit} or more, or "
            "fewer inputs.",
        )
