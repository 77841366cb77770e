"""The search of `fewdim.Study`, as a sampler for Optuna."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import stats

from fewdim._design.campaign import Campaign
from fewdim._design.goal import Goal, Objective, Sense
from fewdim._design.policy import History
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain
from fewdim._space.inputs import Input, input_from
from fewdim._space.space import seed_from

try:
    from optuna.distributions import BaseDistribution, CategoricalDistribution
    from optuna.samplers import BaseSampler, TPESampler
    from optuna.search_space import intersection_search_space
    from optuna.study import Study, StudyDirection
    from optuna.trial import FrozenTrial, TrialState
except ModuleNotFoundError as error:
    if error.name != "optuna":
        raise
    raise ModuleNotFoundError(
        'This needs Optuna. Install it with: pip install "fewdim[optuna]"', name="optuna"
    ) from error

__all__ = ["Sampler"]

# Threads choose in turn, so that each sees what the others have chosen.
_CHOOSING = threading.Lock()


class Sampler(BaseSampler):
    """Chooses Optuna's trials as `fewdim.Study` chooses runs.

    It searches the parameters that all completed trials share. Optuna's TPE sampler draws the
    others, such as conditional ones, and all of them until a trial has completed. Failed and
    pruned trials count as failed runs, and running trials as pending ones.

    Parameters
    ----------
    seed : int, optional
    constraints_func : callable, optional
        Takes a completed trial, and returns numbers that must be at most 0. Those given to
        ``trial.set_constraint`` are followed too.

    Examples
    --------
    >>> study = optuna.create_study(sampler=fewdim.optuna.Sampler(seed=0))
    """

    def __init__(
        self,
        seed: int | None = None,
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
    ) -> None:
        self._seed, self._constraints_func = seed_from(seed), constraints_func
        self._independent = TPESampler(seed=self._seed)
        # Optuna stores a parameter only once the objective asks for it, which a trial that is
        # running or has failed may not have done.
        self._chosen: dict[tuple[str, int], dict[str, Any]] = {}

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """The parameters that are searched together."""
        if len(study.directions) > 1:
            raise ValueError(
                f"fewdim's sampler takes one objective, but the study has {len(study.directions)}. "
                "Make constraints of the others."
            )
        shared = intersection_search_space(study.get_trials(deepcopy=False))
        return {name: found for name, found in shared.items() if not found.single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """The next run, or nothing if every design has been tried."""
        if not search_space:
            return {}
        with _CHOOSING:
            trials = [t for t in study.get_trials(deepcopy=False) if t.number != trial.number]
            known = [
                (t, self._chosen.get((study.study_name, t.number), {}) | t.params) for t in trials
            ]
            known = [(t, params) for t, params in known if params.keys() >= search_space.keys()]
            keys = sorted({key for t, _ in known for key in t.constraints})
            sense: Sense = "maximize" if study.direction == StudyDirection.MAXIMIZE else "minimize"
            limits = {f"constraint {key}": (-np.inf, 0.0) for key in keys}
            goal = Goal((Objective(sense, "value"),), limits)
            domain = Domain([_input_of(name, found) for name, found in search_space.items()])
            campaign = Campaign(domain, goal, None, self._seed)
            columns = {
                name: [_number_of(found, params[name]) for _, params in known]
                for name, found in search_space.items()
            }
            history = History(
                campaign.coordinates(columns),
                np.array([_outputs(t, keys) for t, _ in known], dtype=float),
                np.array([not t.state.is_finished() for t, _ in known]),
            )
            if not len(X := domain.values(campaign.propose(history, 1))):
                return {}
            chosen = self._chosen[study.study_name, trial.number] = {
                name: _parameter_of(found, x)
                for (name, found), x in zip(search_space.items(), X[0], strict=True)
            }
            return dict(chosen)

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """A value for a parameter that is not searched with the others."""
        return self._independent.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        """Store a completed trial's constraints where Optuna's own samplers do."""
        if self._constraints_func is None or state != TrialState.COMPLETE:
            return
        constraints = [float(value) for value in self._constraints_func(trial)]
        if np.isnan(constraints).any():
            raise ValueError(f"constraints_func gave NaN for trial {trial.number}.")
        study._storage.set_trial_system_attr(trial._trial_id, "constraints", constraints)  # noqa: SLF001

    def reseed_rng(self) -> None:
        """Give the independent draws a new seed, as Optuna asks for each thread."""
        self._independent.reseed_rng()


def _outputs(trial: FrozenTrial, constraints: list[str]) -> list[float | None]:
    value = trial.value if trial.state == TrialState.COMPLETE else None
    return [value, *(trial.constraints.get(key) for key in constraints)]


class _LogWhole(stats.rv_discrete):  # type: ignore[misc]
    """A variable that is log-uniform between low - 1/2 and high + 1/2, rounded."""

    def _get_support(self, low: Array, high: Array) -> tuple[Array, Array]:
        return low, high

    def _pmf(self, k: Array, low: Array, high: Array) -> Any:
        return np.log((k + 0.5) / (k - 0.5)) / np.log((high + 0.5) / (low - 0.5))

    def _cdf(self, k: Array, low: Array, high: Array) -> Any:
        return np.log((np.floor(k) + 0.5) / (low - 0.5)) / np.log((high + 0.5) / (low - 0.5))

    def _ppf(self, q: Array, low: Array, high: Array) -> Any:
        return np.round((low - 0.5) * ((high + 0.5) / (low - 0.5)) ** q)


_LOG_WHOLE = _LogWhole(name="log-uniform whole")


def _input_of(name: str, parameter: Any) -> Input:
    """The input that stands for a parameter. Choices and steps are counted from 0."""
    if isinstance(parameter, CategoricalDistribution):
        return input_from(name, list(range(len(parameter.choices))))
    low, high, step = parameter.low, parameter.high, parameter.step
    if parameter.log:
        return input_from(name, (_LOG_WHOLE if step else stats.loguniform)(low, high))
    return input_from(name, range(round((high - low) / step) + 1) if step else (low, high))


def _number_of(parameter: Any, value: Any) -> float:
    """A parameter's value as its input's."""
    if isinstance(parameter, CategoricalDistribution):
        try:
            return int(parameter.to_internal_repr(value))
        except ValueError:  # it was chosen when the parameter had other choices
            return math.nan
    if parameter.step and not parameter.log:
        return float(round((value - parameter.low) / parameter.step))
    return float(value)


def _parameter_of(parameter: Any, number: float) -> Any:
    """An input's value as its parameter's."""
    if not isinstance(parameter, CategoricalDistribution) and parameter.step and not parameter.log:
        number = min(parameter.low + number * parameter.step, parameter.high)
    return parameter.to_external_repr(float(number))
