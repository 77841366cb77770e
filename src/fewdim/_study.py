"""`Study`: choosing a simulator's runs, one batch after another."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from fewdim._design.cheap_runs import are_copies, with_cheap_runs
from fewdim._design.driver import Driver, FunctionSimulator
from fewdim._design.goal import Sense
from fewdim._design.policy import History
from fewdim._design.robust.campaign import Answer, RobustCampaign, campaign_of
from fewdim._design.summary import model_of
from fewdim._design.table.run_table import RunTable
from fewdim._estimators.cheap_rows import SAME_ROWS
from fewdim._space.space import Space, domain_of, seed_from
from fewdim._text.wording import counted

if TYPE_CHECKING:
    from fewdim._estimators.regressor import MultiIndexRegressor


class Study:
    """Chooses the runs of a simulator, to find the best designs or to learn an output.

    Its whole state is `table`. A new study with the same arguments that is told this table goes
    on exactly as the old one would.

    Parameters
    ----------
    space : Space
        The inputs, and the values that they may take.
    minimize, maximize : str or list of str
        The outputs that are the goals, up to four in all. With several, the study seeks their
        `front`.
    learn : str
        An output, in place of those. The runs are then those that most improve a model of it.
    limits : dict, optional
        ``(lower, upper)`` for each limited output, with None for an open end. A limit on one of
        several goals also says how far the front is of interest.
    scatter : Space, optional
        What the simulator can be given but the designer cannot choose, such as tolerances and
        loads. A name that is in `space` too is a deviation, which is added to the design's value.
        Each run is then one part, and the study seeks the design with the best mean goal.
    reliability : float, optional
        With `scatter`, the share of parts that must meet all the limits. It is 0.99 by default.
    low_fidelity : data frame, optional
        Runs of a cheaper model: every input, and at least one of the outputs. The search and
        `model` follow them as far as the study's own runs bear them out. They never join `table`.
    budget : int, optional
        How many runs the study will have in all, counting failed ones and those from elsewhere.
        The search plans for it, and `run` stops there. `ask` may go past it.
    random_state : int, numpy.random.Generator or None
        The seed.

    Examples
    --------
    >>> study = Study(Space({"x": (-1, 1), "n": range(5)}), minimize="y", budget=20)
    >>> rows = study.ask(4)
    >>> study.tell(rows.assign(y=rows.x**2 + rows.n))
    >>> len(study.run(lambda run: {"y": run["x"] ** 2 + run["n"]}).table)
    20
    """

    def __init__(
        self,
        space: Space,
        *,
        minimize: str | Sequence[str] | None = None,
        maximize: str | Sequence[str] | None = None,
        learn: str | None = None,
        limits: Mapping[str, tuple[float | None, float | None]] | None = None,
        scatter: Space | None = None,
        reliability: float | None = None,
        low_fidelity: pd.DataFrame | None = None,
        budget: int | None = None,
        random_state: Any = None,
    ) -> None:
        domain = domain_of(space)
        goals: dict[Sense, Any] = {"minimize": minimize, "maximize": maximize, "learn": learn}
        if not isinstance(scatter, Space | None):
            raise TypeError(f"scatter must be a fewdim.Space, but is a {type(scatter).__name__}.")
        parts = None if scatter is None else domain_of(scatter)
        budget = None if budget is None else _count("budget", budget)
        self._campaign = campaign_of(
            domain, goals, limits, budget, seed_from(random_state), parts, reliability
        )
        if low_fidelity is not None:
            if not isinstance(low_fidelity, pd.DataFrame):
                kind = type(low_fidelity).__name__
                raise TypeError(f"low_fidelity must be a data frame of runs, but is a {kind}.")
            self._campaign, notes = with_cheap_runs(self._campaign, low_fidelity)
            for note in notes:
                warnings.warn(note, stacklevel=2)
        self._table = RunTable(self._campaign)
        self._model: MultiIndexRegressor | None = None
        self._answer: tuple[History, Answer | None] | None = None

    def ask(self, n: int = 1, fixed: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """The inputs of the next `n` runs, which are pending in `table` until they are told.

        A design is given again only where noise makes that worth more than a new one. So a space
        of few designs may give fewer than `n`, and raises a ValueError once it has none left.

        Parameters
        ----------
        n : int, default=1
        fixed : dict, optional
            Values at which inputs are held, for these runs only. All earlier runs still count.
            An input of the design that has a deviation in `scatter` keeps it.
        """
        if not isinstance(fixed, Mapping | None):
            raise TypeError(f"fixed must be a dict, such as {{'heat': 25}}, but is {fixed!r}.")
        rows = self._table.ask(_count("n", n), fixed)
        if not len(rows):
            held = " with those values" if fixed else ""
            raise ValueError(f"Every design of the space{held} is in the table already.")
        return rows

    def tell(self, rows: Any) -> None:
        """Enter the results of runs, whether or not they were asked for.

        Parameters
        ----------
        rows : data frame, or a series or dict for one run
            The inputs, each goal and each limited output. An output of NaN makes a failed run.
            Other columns are kept. A row takes the place of the pending run with its inputs, also
            if those have been rounded. Rows from a study's `table` keep their ``run_status``,
            and are not entered twice.
        """
        if isinstance(rows, pd.Series | Mapping):
            is_one = all(map(pd.api.types.is_scalar, dict(rows).values()))
            rows = [dict(rows)] if is_one else dict(rows)
        frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows)
        if not len(frame):
            return
        self._model = None
        if strays := self._table.tell(frame):
            warnings.warn(
                f"The search leaves out {counted(strays, 'run')} with a choice or a logarithm "
                "that the space does not have.",
                stacklevel=2,
            )
        if are_copies(self._table.history):
            warnings.warn(SAME_ROWS, stacklevel=2)

    def run(
        self, function: Callable[[dict[str, Any]], Any], batch: int = 1, n_jobs: int | None = None
    ) -> Self:
        """Call `function` on the pending runs and then on new ones, until the budget is spent.

        It stops early, with a warning, if the space has no design left or the first runs all fail.

        Parameters
        ----------
        function : callable
            Takes a dict of inputs, and returns a dict of outputs. An exception makes a failed
            run, and its text is kept in the column ``run_error``.
        batch : int, default=1
            How many runs are chosen together.
        n_jobs : int, optional
            How many of a batch run at once, through joblib.
        """
        batch, budget = _count("batch", batch), self._campaign.budget
        if budget is None:
            raise ValueError("run needs to know when to stop. Give the study a budget.")
        if not callable(function):
            raise TypeError(f"function must be callable, but is a {type(function).__name__}.")
        self._model = None
        simulator = FunctionSimulator(function, self._campaign.goal.outputs, n_jobs)
        driver = Driver(self._table, simulator, budget, batch)
        driver.run()
        if driver.is_exhausted:
            warnings.warn("Stopped, as every design of the space has been run.", stacklevel=2)
        if driver.fault:
            warnings.warn(f"The first runs all failed. The last: {driver.fault}", stacklevel=2)
        return self

    @property
    def table(self) -> pd.DataFrame:
        """Every run: its inputs, ``run_status`` ("done", "failed" or "pending") and its outputs."""
        return self._table.frame

    @property
    def best(self) -> pd.Series | None:
        """The best row of `table` within the space and the limits. None if none, or to `learn`.

        If the results are noisy, it is the run that the search's model believes best, which need
        not have the best result. For a goal ``y`` it then also has ``y_estimate``, the mean
        result of that design, and ``y_lower`` and ``y_upper``, the 90% range of that mean.

        A study of several goals has no best run, and raises a ValueError. It has a `front`.

        With `scatter` it is a design, and no row of `table`. It has the mean of the goal, and the
        share of good parts as ``reliability``, with the 90% range from ``reliability_lower`` to
        ``reliability_upper``. It is the best design for which all of that range is high enough.
        If there is none, it is the closest, with a warning.
        """
        if isinstance(self._campaign, RobustCampaign):
            return self._robust_design(self._campaign)
        if self._campaign.goal.trades_off:
            raise ValueError("With several goals no one run is the best. Read front instead.")
        if (best := self._campaign.best(self._table.history)) is None:
            return None
        row = self.table.iloc[best.at].copy()
        for name, figure in self._table.estimates(best).items():
            row[name] = figure
        return row

    @property
    def front(self) -> pd.DataFrame:
        """The rows of `table` within the space and the limits that no other such row beats.

        One run beats another if it is as good in every goal, and better in one. The rows go from
        the best in the first goal to the worst. If the results are noisy, the search's model says
        which runs are unbeaten, and each goal has the three further columns that `best` describes.
        """
        if isinstance(self._campaign, RobustCampaign):
            raise ValueError("With scatter the answer is a design, and no run. Read best instead.")
        front = self._campaign.front(self._table.history)
        rows = self.table.iloc[[goals[0].at for goals in front]]
        figures = pd.DataFrame([self._table.estimates(*goals) for goals in front], rows.index)
        return rows.assign(**figures)

    @property
    def model(self) -> "MultiIndexRegressor":
        """A regressor of the goals on the inputs, fitted to the successful runs when it is read.

        It chooses its own logarithms. It leaves out runs with no place in the space, and fixed
        inputs unless runs have other values of them. After `learn`, it takes
        ``effort="thorough"``: the model is then what the runs were spent on, and a single start
        can miss a subspace that they reveal. It also learns from any cheap runs that have a goal.
        """
        if self._model is None:
            goals = [output for _, output in self._campaign.goal.objectives]
            self._model = model_of(self._table, goals)
        return self._model

    def report(self, path: str | PathLike[str]) -> None:
        """Write the study as one HTML page, which needs no network.

        It leads with the best design or the front. Its sliders follow `model`, and a second model
        of the limited outputs, so writing it takes as long as those fits. It holds every run.

        Parameters
        ----------
        path : str or path
            An earlier file there is replaced only once the page is complete.
        """
        from fewdim._report.study.page import write_study

        write_study(Path(path), self._table)

    def _robust_design(self, campaign: RobustCampaign) -> pd.Series | None:
        history = self._table.history
        if self._answer is None or self._answer[0] is not history:
            self._answer = history, campaign.answer(history)
        if (answer := self._answer[1]) is None:
            return None
        if answer.doubt:
            warnings.warn(f"{answer.doubt} This one is the closest.", stacklevel=3)
        return pd.Series(answer.design | answer.figures, dtype=object)

    def __repr__(self) -> str:
        goals = " and ".join(f"{sense} {name!r}" for sense, name in self._campaign.goal.objectives)
        history = self._table.history
        return (
            f"<Study to {goals}: {history.done.sum()} done, "
            f"{history.failed.sum()} failed, {history.pending.sum()} pending>"
        )


def _count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, but is {value!r}.")
    return int(value)
