"""Train every network of the poster's table, and write the table and the figures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeAlias

from threadpoolctl import threadpool_limits

from fewdim._estimators.regressor import MultiIndexRegressor
from fewdim._math.network import Network
from fewdim._poster import figures, table
from fewdim._poster.objective import minimise_objective
from fewdim._poster.samples import SETTINGS, WEIGHT_DECAY, TeacherSample, draw_sample

# Told the name of the work in hand, how much of it is done, and how much there is.
Progress: TypeAlias = Callable[[str, int, int], None]

DEPTHS = (2, 4)
DPI = 110  # sharp at the width of a page


def reproduce(folder: Path, *, exact: bool, progress: Progress) -> list[table.Trained]:
    """Write ``table.csv`` and ``figure1.png`` to ``figure3.png`` in `folder`.

    With `exact`, the L = 2 and L = 4 rows follow the published recipe, and go on from the
    checkpoints in the folder. Otherwise the fast solver minimises the same objective.
    """
    fit_exactly = _exact_trainer(folder / "checkpoints") if exact else None
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "table.csv").touch()  # a folder that cannot be written should fail before the work
    rows = []
    for rank, n_rows in SETTINGS:
        sample = draw_sample(rank, n_rows)
        for depth in (*DEPTHS, None):
            report = partial(progress, f"r={rank}, n={n_rows}, {table.model_name(depth)}")
            if fit_exactly and depth:
                network = fit_exactly(sample, depth, report)
            else:
                report(0, 1)
                network = fit_fast(sample, depth) if depth else fit_defaults(sample)
                report(1, 1)
            rows.append(table.measure(network, sample, depth))
    table.write_csv(rows, folder / "table.csv")

    progress("figures", 0, 1)
    X, y = figures.few_points()
    drawn = (
        figures.interpolants_figure(X, y, figures.interpolants(X, y)),
        figures.variation_figure(figures.cones()),
        figures.spectra_figure(rows),
    )
    for number, figure in enumerate(drawn, start=1):
        figure.savefig(folder / f"figure{number}.png", dpi=DPI)
    progress("figures", 1, 1)
    return rows


def fit_fast(sample: TeacherSample, depth: int) -> Network:
    """Minimise the poster's objective: a weight decay of lambda is ``eta = lambda L / 2``."""
    with threadpool_limits(1):  # quicker on matrices this small, and the same on any core count
        eta = WEIGHT_DECAY * depth / 2
        return minimise_objective(sample.X_train, sample.y_train, depth=depth, alpha=eta)


def fit_defaults(sample: TeacherSample) -> Network:
    """fewdim as a user would run it, told nothing about the teacher.

    The network is compared with the teacher's on the same inputs, so it takes no logarithm.
    """
    model = MultiIndexRegressor(log_features=None, log_target=False, random_state=0, n_jobs=-1)
    network: Network = model.fit(sample.X_train, sample.y_train).network_
    return network


def _exact_trainer(
    folder: Path,
) -> Callable[[TeacherSample, int, Callable[[int, int], None]], Network]:
    from fewdim._poster.exact import Recipe, train  # only this needs PyTorch

    recipe = Recipe()
    epochs = len(recipe.schedule())
    folder.mkdir(parents=True, exist_ok=True)

    def fit(sample: TeacherSample, depth: int, report: Callable[[int, int], None]) -> Network:
        X, y = sample.X_train, sample.y_train
        checkpoint = folder / f"r{sample.basis.shape[1]}_n{len(X)}_L{depth}.pt"
        return train(X, y, depth, recipe, checkpoint, lambda done: report(done, epochs))

    return fit
