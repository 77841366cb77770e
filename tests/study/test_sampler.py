"""The search as a sampler for Optuna."""

import pickle

import optuna
import pytest

from fewdim.optuna import Sampler


def new_study(direction="minimize", **arguments):
    return optuna.create_study(direction=direction, sampler=Sampler(seed=0, **arguments))


def test_it_maximises_up_to_a_constraint():
    study = new_study("maximize", constraints_func=lambda trial: [trial.params["x"] - 3])
    study.optimize(lambda trial: trial.suggest_float("x", 0, 10), 16)
    assert 2.9 < study.best_value <= 3


def test_it_takes_every_kind_of_parameter_and_failed_trials():
    def objective(trial):
        y = trial.suggest_float("rate", 1e-4, 1, log=True) + trial.suggest_int("one", 1, 1)
        y += trial.suggest_int("n", 1, 100, log=True) + trial.suggest_int("odd", 1, 9, step=2)
        if trial.number == 3:
            raise optuna.TrialPruned
        if trial.number == 4:
            raise RuntimeError
        if trial.suggest_categorical("kind", [None, "deep", 2.5]) == "deep":
            y += trial.suggest_int("depth", 1, 3)
        return y + trial.suggest_float("tenth", 0, 0.7, step=0.1)

    studies = [new_study(), new_study()]
    for study in studies:
        study.optimize(objective, 15, catch=RuntimeError)
    first, second = ([trial.params for trial in study.trials] for study in studies)
    assert first == second and len({params["rate"] for params in first}) == 15
    for trial in studies[0].trials:
        for name, found in trial.distributions.items():
            assert found._contains(found.to_internal_repr(trial.params[name]))  # noqa: SLF001


def test_running_trials_are_not_repeated_even_after_pickling():
    study = new_study()
    study.optimize(lambda trial: trial.suggest_int("n", 0, 5), 1)
    for _ in range(5):
        study = pickle.loads(pickle.dumps(study))
        study.ask().suggest_int("n", 0, 5)
    assert sorted(trial.params["n"] for trial in study.trials) == list(range(6))
    assert study.ask().suggest_int("n", 0, 5) in range(6)


def test_several_objectives_are_refused():
    study = optuna.create_study(directions=["minimize"] * 2, sampler=Sampler())
    with pytest.raises(ValueError, match="one objective"):
        study.optimize(lambda trial: (trial.suggest_float("x", 0, 1), 0), 1)
