"""The search of `fewdim.Study`, as a sampler for Optuna.

A sampler remembers nothing: each choice follows from the seed and the trials in the storage.
"""

import copy
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

from fewdim._design.campaign import Campaign
from fewdim._design.goal import MOST_GOALS, Goal, Objective
from fewdim._math.arrays import Array
from fewdim._space.domain import Domain
from fewdim._space.grids import LogSteps, Steps
from fewdim._space.inputs import Input, fixed, input_from
from fewdim._space.space import seed_from

try:
    from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
    from optuna.samplers import BaseSampler, TPESampler
    from optuna.study import Study, StudyDirection
    from optuna.trial import FrozenTrial, TrialState
except ModuleNotFoundError as error:
    if error.name != "optuna":
        raise
    raise ModuleNotFoundError(
        'This needs Optuna. Install it with: pip install "fewdim[optuna]"', name="optuna"
    ) from error

__all__ = ["Sampler"]

# The system attribute with a trial's whole design. Optuna stores a parameter only once the
# objective asks for it, which a trial that is running or has failed may not have done.
_DESIGN = "fewdim:design"
# Threads choose in turn, so that each sees what the others have chosen.
_CHOOSING = threading.Lock()
# A range that differs in each of this many trials follows another parameter, and is no edit.
_VARYING = 3
# The search cannot tell more values than this apart, so it takes them as a continuous range.
_MOST_STEPS = 10**8


class Sampler(BaseSampler):
    """Chooses Optuna's trials as `fewdim.Study` chooses runs.

    It takes up to four objectives.

    It searches the parameters that all completed trials share, in their latest ranges. Optuna's
    TPE sampler draws the others, such as conditional ones, and all of them until a trial has
    completed. Failed and pruned trials count as failed runs, and running trials as pending ones.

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

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """The parameters that are searched together."""
        _check_objectives(study)
        ranges = _ranges(_other_trials(study, trial))
        return {name: found[-1] for name, found in ranges.items() if not found[-1].single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """The next run, or an independent draw if every design has been tried."""
        _check_objectives(study)
        space, held = _space_and_held(study, trial, search_space)
        if space.keys() <= held.keys():
            return {}
        goals = tuple(
            Objective("maximize" if way == StudyDirection.MAXIMIZE else "minimize", f"value {at}")
            for at, way in enumerate(study.directions)
        )
        with _CHOOSING:
            # Processes cannot take turns. Each stores its design and then reads again, so that
            # of two that chose alike, at least the later one sees it and chooses again.
            ahead = 0
            while True:
                trials = _other_trials(study, trial)
                known = _designs(trials, space)
                placed = [t for t in trials if t.number in known]
                if not (batch := _propose(space, held, placed, goals, self._seed, ahead + 1)):
                    break
                _store(study, trial, _DESIGN, design := batch[-1])
                latest = _designs(_other_trials(study, trial), space)
                if not (rivals := _rivals(space, design, known, latest)):
                    return {name: design[name] for name in search_space}
                # Rivals that all choose again take successive runs of one batch.
                ahead = sum(number < trial.number for number in rivals)
        return {n: self.sample_independent(study, trial, n, d) for n, d in search_space.items()}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """A value for a parameter that is not searched with the others."""
        _check_objectives(study)
        rng = np.random.default_rng([self._seed, trial.number, *param_name.encode()])
        sampler = TPESampler(seed=seed_from(rng))
        return sampler.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        """Store a completed trial's constraints where Optuna's own samplers do."""
        if self._constraints_func is None or state != TrialState.COMPLETE:
            return
        completed = copy.copy(trial)  # the storage has it as running until this returns
        completed.state, completed.values = state, values
        constraints = [float(value) for value in self._constraints_func(completed)]
        if np.isnan(constraints).any():
            raise ValueError(f"constraints_func gave NaN for trial {trial.number}.")
        _store(study, trial, "constraints", constraints)

    def reseed_rng(self) -> None:
        """Threads need no new seed, since each trial's number seeds its independent draws."""


def _check_objectives(study: Study) -> None:
    if len(study.directions) > MOST_GOALS:
        raise ValueError(
            f"fewdim's sampler takes at most {MOST_GOALS} objectives, but the study has "
            f"{len(study.directions)}. Make constraints of the others."
        )


def _other_trials(study: Study, trial: FrozenTrial) -> list[FrozenTrial]:
    # Under `HyperbandPruner`, a sampler gets a subclass whose own method lists only one bracket.
    return [t for t in Study.get_trials(study, deepcopy=False) if t.number != trial.number]


def _store(study: Study, trial: FrozenTrial, key: str, value: Any) -> None:
    study._storage.set_trial_system_attr(trial._trial_id, key, value)  # noqa: SLF001


def _given(trial: FrozenTrial) -> dict[str, Any]:
    """The parameters that were enqueued, or that the objective has received."""
    return {**trial.system_attrs.get("fixed_params", {}), **trial.params}


def _design(trial: FrozenTrial) -> dict[str, Any]:
    return {**trial.system_attrs.get(_DESIGN, {}), **_given(trial)}


def _designs(
    trials: list[FrozenTrial], space: dict[str, BaseDistribution]
) -> dict[int, dict[str, Any]]:
    """Those that have every parameter of the space, by the trial's number."""
    return {t.number: design for t in trials if (design := _design(t)).keys() >= space.keys()}


def _ranges(trials: list[FrozenTrial]) -> dict[str, list[BaseDistribution]]:
    """For each parameter that can be searched, its range in each trial that has asked for it."""
    completed = [set(t.params) for t in trials if t.state == TrialState.COMPLETE]
    names = sorted(set.intersection(*completed)) if completed else []
    ranges = {n: [t.distributions[n] for t in trials if n in t.distributions] for n in names}
    return {name: found for name, found in ranges.items() if len(set(found[-_VARYING:])) < _VARYING}


def _space_and_held(
    study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
) -> tuple[dict[str, BaseDistribution], dict[str, Any]]:
    """The parameters that the search models, and the values of those that it cannot choose."""
    space, held = dict(search_space), _given(trial)
    for name, found in _ranges(_other_trials(study, trial)).items():
        if name in space or not (wide := [each for each in found if not each.single()]):
            continue
        # Its range has shrunk to one value, or a sampler around this one has kept it for itself,
        # as `PartialFixedSampler` does. Either way the study's sampler knows the value.
        space[name] = wide[-1]
        if name not in held:
            value = study.sampler.sample_independent(study, trial, name, last := found[-1])
            held[name] = last.to_external_repr(last.to_internal_repr(value))  # JSON can hold it
    return dict(sorted(space.items())), {name: held[name] for name in space if name in held}


def _propose(
    space: dict[str, BaseDistribution],
    held: dict[str, Any],
    trials: list[FrozenTrial],
    goals: tuple[Objective, ...],
    seed: int,
    count: int,
) -> list[dict[str, Any]]:
    """The next `count` designs, or as many as are left."""
    limits, Y = _outputs(trials, len(goals))
    goal = Goal(goals, dict.fromkeys(limits, (-np.inf, 0.0)))
    columns, inputs = _columns(space, [_design(t) for t in trials]), []
    for name, parameter in space.items():
        if name not in held:
            inputs.append(_input_of(name, parameter))
            continue
        # Optuna lets a fixed value lie outside its range, so only the range's scale is kept.
        is_log = getattr(parameter, "log", False)
        inputs.append(fixed(name, _cell_of(parameter, held[name]), is_log))
    campaign = Campaign(domain := Domain(inputs), goal, None, seed)
    pending = np.array([not t.state.is_finished() for t in trials], dtype=bool)
    history = campaign.history(columns, Y, pending)
    return [
        {name: _parameter_of(space[name], x) for name, x in zip(domain.names, row, strict=True)}
        | held
        for row in domain.values(campaign.propose(history, count))
    ]


def _outputs(trials: list[FrozenTrial], k: int) -> tuple[list[str], Array]:
    """The constraints' names, and rows of the k values and the constraints, if completed."""
    done = np.array([t.state == TrialState.COMPLETE for t in trials], dtype=bool)
    completed = [t for t in trials if t.state == TrialState.COMPLETE]
    constraints = [t.constraints for t in completed]
    keys = sorted({key for given in constraints for key in given})
    Y = np.full((len(trials), k + len(keys)), np.nan)
    Y[done, :k] = np.reshape([t.values for t in completed], (-1, k))
    for at, key in enumerate(keys, k):
        # A trial meets a constraint that it does not set. It is given the usual margin, since at
        # 0 it would seem to lie on the edge.
        c = np.array([given.get(key, -np.inf) for given in constraints])
        margin = np.median(abs(c[np.isfinite(c)])) if np.isfinite(c).any() else 0
        Y[done, at] = np.where(c == -np.inf, -margin, c)
    return [f"constraint {key}" for key in keys], Y


def _rivals(
    space: dict[str, BaseDistribution],
    design: dict[str, Any],
    known: dict[int, dict[str, Any]],
    latest: dict[int, dict[str, Any]],
) -> list[int]:
    """The trials with a new design at most half as far from this one as the nearest known."""
    if not (new := {n: other for n, other in latest.items() if other != known.get(n)}):
        return []
    columns = _columns(space, [design, *new.values(), *known.values()])
    inputs = [_input_of(name, parameter) for name, parameter in space.items()]
    U = np.column_stack([item.unit(item.numbers(columns[item.name])) for item in inputs])
    to_new, to_known = np.split(cdist(U[:1], U[1:])[0], [len(new)])
    reach = np.nanmin(to_known, initial=np.inf) / 2
    return [number for number, gap in zip(new, to_new, strict=True) if gap <= reach]


def _columns(
    space: dict[str, BaseDistribution], designs: list[dict[str, Any]]
) -> dict[str, list[Any]]:
    return {name: [_cell_of(space[name], design[name]) for design in designs] for name in space}


def _input_of(name: str, parameter: Any) -> Input:
    """The input that stands for a parameter. Choices and steps are counted from 0."""
    if isinstance(parameter, CategoricalDistribution):
        return input_from(name, [f"choice {code}" for code in range(len(parameter.choices))])
    low, high, step = parameter.low, parameter.high, parameter.step
    if parameter.log and step and high <= _MOST_STEPS:
        return input_from(name, LogSteps(Steps(float(low), 1.0, high - low + 1)))
    if parameter.log:
        return input_from(name, stats.loguniform(float(low), float(high)))
    if not step:
        return input_from(name, (low, high))
    steps = round((high - low) / step)
    return input_from(name, range(steps + 1) if steps <= _MOST_STEPS else (0, steps))


def _cell_of(parameter: Any, value: Any) -> float | str:
    """A parameter's value as its input's. One from another range may lie between the steps."""
    try:
        number = parameter.to_internal_repr(value)
    except ValueError:  # it was enqueued by mistake, and fails its own trial
        return math.nan
    if isinstance(parameter, CategoricalDistribution):
        return f"choice {int(number)}"
    if parameter.step and not parameter.log:
        return float(round((number - parameter.low) / parameter.step, 6))
    return float(number)


def _parameter_of(parameter: Any, number: float) -> Any:
    """An input's value as its parameter's."""
    if isinstance(parameter, CategoricalDistribution):
        return parameter.to_external_repr(number)
    if parameter.step and not parameter.log:
        number = parameter.low + round(number) * parameter.step
    number = float(min(number, parameter.high))
    if not isinstance(parameter, IntDistribution):
        return number
    # Optuna stores a whole number as a float, and the nearest one may lie past a large bound.
    if not parameter.low <= number <= parameter.high:
        number = math.nextafter(number, (parameter.low + parameter.high) / 2)
    return round(number)
