"""What a study's table shows besides its answer: its progress, and a model of its outputs."""

import warnings
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fewdim._design.goal import Objective
from fewdim._design.robust.campaign import RobustCampaign
from fewdim._design.table.run_table import RunTable
from fewdim._estimators.cheap_rows import CheapRunsError
from fewdim._math.arrays import Array
from fewdim._space.inputs import Input

if TYPE_CHECKING:
    from fewdim._estimators.regressor import MultiIndexRegressor

# Fewer successful runs leave nothing to hold out.
FEWEST_FOR_MODEL = 5


def table_of(study: Any) -> RunTable:
    """The table of a `Study`. This is how the layers between the two read it."""
    table: RunTable = study._table  # noqa: SLF001
    return table


def progress_of(table: RunTable) -> tuple[tuple[Objective, ...], Array, Array]:
    """The objectives, each finished run's goals (NaN if it failed), and whether it is eligible."""
    campaign, history = table.campaign, table.history
    objectives, finished = campaign.goal.objectives, ~history.pending
    if isinstance(campaign, RobustCampaign):  # as in learning, no run is the best so far
        objectives = (objectives[0]._replace(sense="learn"),)
    goals = np.where(history.done[:, None], history.Y[:, : len(objectives)], np.nan)
    return objectives, goals[finished], campaign.eligible(history)[finished]


def training_rows(table: RunTable, outputs: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The inputs that varied and these outputs, of the successful runs that have a place."""
    history = table.history
    rows = table.frame[used := history.done & history.placed]
    if len(rows) < FEWEST_FOR_MODEL:
        raise ValueError(
            f"A model needs {FEWEST_FOR_MODEL} successful runs, but the study has {len(rows)}."
        )
    is_varied = not history.as_held[used].all()
    names = [
        item.name
        for item in table.campaign.domain.inputs
        if item.kind != "fixed" or (is_varied and rows[item.name].nunique(dropna=False) > 1)
    ]
    return rows[names], rows[outputs if outputs[1:] else outputs[0]]


def model_of(table: RunTable, outputs: list[str]) -> "MultiIndexRegressor":
    """A regressor that is fitted to the `training_rows`, and to any cheap runs of its outputs."""
    from fewdim._estimators.regressor import MultiIndexRegressor

    campaign, (X, y) = table.campaign, training_rows(table, outputs)
    inputs = [item for item in campaign.domain.inputs if item.name in X]
    model = MultiIndexRegressor(
        categorical_features=[item.name for item in inputs if _is_category(item)],
        missing="impute" if X.isna().any(axis=None) else "error",  # the choice None
        effort="thorough" if ("learn", outputs[0]) in campaign.goal.objectives else "normal",
        random_state=campaign.seed,
    )
    if (cheap := campaign.cheap) and (
        shared := [name for name in outputs if name in cheap.outputs]
    ):
        try:
            return model.fit(X, y, low_fidelity=(cheap.inputs[X.columns], cheap.outputs[shared]))
        except CheapRunsError as error:  # a search's runs may span far less than the space
            warnings.warn(f"The model leaves out the cheap runs. {error}", stacklevel=3)
    return model.fit(X, y)


def _is_category(item: Input) -> bool:
    return item.kind == "choice" or (item.kind == "fixed" and not isinstance(item.values[0], Real))
