"""A study's cheap runs: from the user's frame to checked rows. They never join its table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fewdim._data.columns.cheap import cheap_columns
from fewdim._design.campaign import Campaign, CheapRuns
from fewdim._design.optimiser.beliefs import MOST_RUNS, most_useful, ranks
from fewdim._design.policy import History
from fewdim._design.robust.campaign import RobustCampaign
from fewdim._design.table.rows import frame_rows, read_run
from fewdim._estimators.cheap_rows import CheapRunsError, are_among, check_count, check_units
from fewdim._space.inputs import Input
from fewdim._text.names import Names
from fewdim._text.wording import counted

# An input's distribution counts as a range that leaves out this much of each tail.
TAIL = 1e-3


def with_cheap_runs(campaign: Campaign, frame: pd.DataFrame) -> tuple[Campaign, list[str]]:
    """The campaign that learns from these runs, and notes on those that it leaves out."""
    if isinstance(campaign, RobustCampaign):
        raise ValueError(
            "A study with scatter cannot use cheap runs: it vouches for its parts from costly runs "
            "alone. Leave out one of the two."
        )
    domain, goal = campaign.domain, campaign.goal
    fixed = [item.name for item in domain.inputs if item.kind == "fixed"]
    names = Names(list(map(str, frame.columns)), "The cheap table")
    places = cheap_columns(names, domain.names, goal.outputs, fixed)
    frame = frame.iloc[:, list(places.values())].set_axis(list(places), axis=1)
    # What never varies may be what makes the runs cheap, such as the size of a mesh.
    frame = frame.drop(
        columns=[name for name in fixed if name in frame and frame[name].nunique() < 2]
    )
    complete = frame.dropna(subset=[item.name for item in domain.free if item.kind != "choice"])
    runs = []
    for label, cells in zip(complete.index, frame_rows(complete, []), strict=True):
        try:
            runs.append(read_run(cells, campaign))
        except ValueError as error:
            place = f"{frame.index.name or 'row'} {label!r}"
            raise CheapRunsError(f"In the cheap runs, {place}: {error}") from None
    inputs = [item.name for item in domain.inputs]
    X = pd.DataFrame([run.inputs for run in runs], columns=inputs, dtype=object)
    Y = pd.DataFrame([run.outputs for run in runs], columns=goal.outputs, dtype=float)
    history = campaign.history(X.to_dict("list"), Y.to_numpy(), np.zeros(len(X), dtype=bool))
    Y = Y.dropna(axis=1, how="all")
    used = history.placed & Y.notna().all(axis=1).to_numpy() & bool(Y.shape[1])
    X, Y, history = X[used], Y[used], history[used]
    check_count(history.X)
    for item in domain.free:
        _check_range(item, X[item.name])
    if not (Y.nunique() > 1).any():
        raise CheapRunsError("No output varies in the cheap runs, so they can teach nothing.")

    filled = replace(history, Y=np.nan_to_num(history.Y))  # an absent output ranks no run
    seen = most_useful(ranks(filled, goal, history.as_held)[0], MOST_RUNS)
    cheap = CheapRuns(X[seen].to_dict("list"), history.Y[seen], X.infer_objects(), Y)
    note = (
        f"Left out {counted(len(frame) - len(X), 'cheap run')}, for a failure, an empty cell or a "
        "value with no place in the space."
    )
    return replace(campaign, cheap=cheap), [note] * (len(X) < len(frame))


def are_copies(history: History) -> bool:
    """Whether every cheap run is among the costly ones, with the same outputs."""
    if (cheap := history.cheap) is None:
        return False
    shared = np.isfinite(cheap.Y).all(axis=0)
    return bool(are_among(*(np.c_[runs.X, runs.Y[:, shared]] for runs in (cheap, history))).all())


def _check_range(item: Input, cells: pd.Series) -> None:
    if item.kind != "choice":
        x, is_log = item.numbers(cells.to_numpy()), item.kind == "log"
        tail = 0 if item.kind in ("uniform", "log") else TAIL
        ours, theirs = item.value(np.array([tail, 1 - tail])), np.array([x.min(), x.max()])
        ours, theirs = (np.log(ends) if is_log else ends for ends in (ours, theirs))
        check_units(item.name, ours, theirs, is_log, "the space")
