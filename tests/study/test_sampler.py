"""The search as a sampler for Optuna."""

import math
import pickle
from contextlib import nullcontext

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.testing import pytest_samplers

from fewdim.optuna import Sampler


def new_study(direction="minimize", **arguments):
    return optuna.create_study(direction=direction, sampler=Sampler(seed=0, **arguments))


def worker(storage, seed=0):
    """The storage's study, as a new process would load it."""
    return optuna.create_study(
        storage=storage, study_name="shared", sampler=Sampler(seed), load_if_exists=True
    )


def bowl(low, high, centre, names="ab"):
    return lambda trial: sum((trial.suggest_float(n, low, high) - centre) ** 2 for n in names)


def designs(trials):
    return {tuple(sorted(trial.params.items())) for trial in trials}


class TestOptunasContract(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    """Optuna's own tests."""

    @pytest.fixture
    def sampler(self):
        return lambda: Sampler(seed=0)


def test_it_maximises_up_to_a_constraint():
    study = new_study("maximize", constraints_func=lambda trial: [trial.params["x"] - 3])
    study.optimize(lambda trial: trial.suggest_float("x", 0, 10), 16)
    assert 2.9 < study.best_value <= 3


def test_it_takes_every_kind_of_parameter_and_failed_trials():
    def objective(trial):
        y = math.log10(trial.suggest_float("rate", 1e-4, 1, log=True) / 0.003) ** 2
        y += trial.suggest_int("one", 1, 1)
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


def test_it_spreads_trials_along_a_front_within_a_constraint():
    def objective(trial):
        x, waste = trial.suggest_float("x", 0, 1), trial.suggest_float("waste", 0, 1)
        trial.set_constraint("x", x - 0.8)
        return x**2 + waste, x - waste

    study = optuna.create_study(directions=["minimize", "maximize"], sampler=Sampler(seed=0))
    study.optimize(objective, 16)
    xs = [trial.params["x"] for trial in study.best_trials if trial.params["waste"] < 0.01]
    assert len(xs) >= 7 and min(xs) < 0.2 and 0.75 < max(xs) <= 0.8


def test_five_objectives_are_refused():
    study = optuna.create_study(directions=["minimize"] * 5, sampler=Sampler())
    with pytest.raises(ValueError, match="at most 4 objectives"):
        study.optimize(lambda trial: [trial.suggest_float("x", 0, 1)] * 5, 1)


def test_a_fresh_sampler_for_each_trial_chooses_as_one_sampler_does(tmp_path):
    def objective(trial):
        if (width := trial.suggest_float("width", 0, 10)) > 6:
            raise MemoryError
        return (trial.suggest_float("rate", 0, 1) - 0.5) ** 2 - width

    storage = JournalStorage(JournalFileBackend(str(tmp_path / "trials.log")))
    for _ in range(16):
        worker(storage).optimize(objective, 1, catch=MemoryError)
    (single := new_study()).optimize(objective, 16, catch=MemoryError)
    assert [t.params for t in worker(storage).trials] == [t.params for t in single.trials]
    failed = [t.params["width"] for t in single.trials if t.value is None]
    assert 0 < len(failed) == len(set(failed)) < 8
    assert single.best_value < -5.5


def test_workers_with_one_seed_run_different_designs():
    storage = optuna.storages.InMemoryStorage()
    workers = [worker(storage) for _ in range(3)]
    for _ in range(4):
        trials = [study.ask() for study in workers]
        for trial in trials:
            trial.suggest_float("a", 0, 1)
        for study, trial in zip(workers, trials, strict=True):
            study.tell(trial, bowl(0, 1, 0.3)(trial))
    assert len(designs(workers[0].trials)) == 12


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("first", [0, 1])
def test_a_process_that_chose_at_the_same_moment_chooses_again(monkeypatch, seed, first):
    storage = optuna.storages.InMemoryStorage()
    worker(storage).optimize(bowl(0, 1, 0.3), 8)
    trials = [worker(storage).ask(), worker(storage, seed).ask()]
    store, stored = storage.set_trial_system_attr, []

    def overtaken(trial_id, key, design):
        """The other process reads, chooses and stores just before this one stores."""
        stored.append(design)
        if len(stored) == 1:
            bowl(0, 1, 0.3)(trials[first])
        store(trial_id, key, design)

    monkeypatch.setattr("fewdim.optuna._CHOOSING", nullcontext())  # processes share no lock
    monkeypatch.setattr(storage, "set_trial_system_attr", overtaken)
    bowl(0, 1, 0.3)(trials[1 - first])
    assert trials[first].params == stored[1]
    assert trials[1 - first].params == stored[2] != stored[1]


def test_threads_share_out_the_designs():
    study = new_study()
    for n_trials, n_jobs in (1, 1), (11, 3):
        study.optimize(lambda trial: trial.suggest_int("n", 0, 11), n_trials, n_jobs=n_jobs)
    assert len(designs(study.trials)) == 12


def test_an_enqueued_design_is_pending_before_the_objective_asks_for_it():
    study = new_study()
    study.optimize(lambda trial: trial.suggest_int("n", 0, 3), 1)
    *enqueued, last = sorted({0, 1, 2, 3} - {study.best_params["n"]}, key=lambda n: n not in (0, 3))
    for n in enqueued:
        study.enqueue_trial({"n": n})
        study.ask()
    assert study.ask().suggest_int("n", 0, 3) == last


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.filterwarnings("ignore:Fixed parameter")
@pytest.mark.parametrize("held", [0.9, 1.1])
@pytest.mark.parametrize("how", ["enqueued", "partly fixed", "one value"])
def test_the_other_parameters_are_chosen_for_a_fixed_one(how, held):
    def objective(trial):
        heat, x = trial.suggest_float("heat", *heats), trial.suggest_float("x", 0, 2)
        return (x - heat) ** 2 + 0.3 * (heat - 0.2) ** 2

    study, heats = new_study(), (0, 1)
    study.optimize(objective, 12)
    if how == "enqueued":
        for _ in range(5):
            study.enqueue_trial({"heat": held})
    elif how == "partly fixed":
        study.sampler = optuna.samplers.PartialFixedSampler({"heat": held}, study.sampler)
    else:
        heats = (held, held)
    study.optimize(objective, 5)
    assert {trial.params["heat"] for trial in study.trials[12:]} == {held}
    assert min(abs(trial.params["x"] - held) for trial in study.trials[12:]) < 0.02


def test_a_fixed_choice_is_held():
    def objective(trial):
        kind = trial.suggest_categorical("kind", [None, 1, "deep"])
        return (trial.suggest_float("x", 0, 1) - (0.8 if kind is None else 0.2)) ** 2 + (not kind)

    study = new_study()
    study.optimize(objective, 10)
    for _ in range(8):
        study.enqueue_trial({"kind": None})
    study.optimize(objective, 8)
    assert min(abs(trial.params["x"] - 0.8) for trial in study.trials[10:]) < 0.02


@pytest.mark.parametrize("before", [(0, 1), (-4, 6), (3, 4)], ids=["narrow", "wide", "elsewhere"])
def test_the_search_follows_a_changed_range(before):
    study = new_study()
    study.optimize(bowl(*before, 1.3), 8)
    study.optimize(bowl(0, 2, 1.3), 14)
    assert study.best_value < 1e-5


def test_the_search_follows_a_changed_step():
    study = new_study()
    for step in 0.5, 0.02:
        study.optimize(lambda t, step=step: (t.suggest_float("x", 0, 4, step=step) - 1.34) ** 2, 7)
    assert study.best_params["x"] == pytest.approx(1.34)


def test_a_range_that_follows_another_parameter_is_drawn_apart():
    def objective(trial):
        return trial.suggest_float("b", a := trial.suggest_float("a", 0, 1), 2) + (a - 0.7) ** 2

    (study := new_study()).optimize(objective, 4)
    trial = study.ask()
    objective(trial)
    assert list(trial.relative_params) == ["a"]


def test_a_constraint_that_is_not_set_is_met():
    def objective(trial):
        a, b = trial.suggest_float("a", 0, 1), trial.suggest_float("b", 0, 1)
        if a + b > 1:
            trial.set_constraint("sum", a + b - 1)
        return (a - 0.7) ** 2 + (b - 0.7) ** 2

    (study := new_study()).optimize(objective, 25)
    assert 0.08 <= study.best_value < 0.085


def test_constraints_func_gets_the_completed_trial():
    study = new_study(constraints_func=lambda trial: [trial.value - 2, trial.state.is_finished()])
    study.optimize(lambda trial: 5, 1)
    assert study.trials[0].constraints == {"0": 3, "1": 1}


def test_hyperbands_brackets_repeat_no_design():
    def objective(trial):
        value = (trial.suggest_int("a", 0, 9) - 3) ** 2 + (trial.suggest_int("b", 0, 9) - 6) ** 2
        for step in range(9):
            trial.report(value + 1 / (1 + step), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return value

    pruner = optuna.pruners.HyperbandPruner(max_resource=9)
    study = optuna.create_study(study_name="brackets", sampler=Sampler(seed=0), pruner=pruner)
    study.optimize(objective, 20)
    assert any(trial.state.name == "PRUNED" for trial in study.trials)
    assert len(designs(study.trials)) == 20 and study.best_value == 0


@pytest.mark.parametrize(
    ("low", "high", "options"),
    [
        (0, 2**63 - 1, {}),
        (-(2**63), 2**64, {}),
        (0, 2**32 - 1, {}),
        (0, 2**62, {"step": 4}),
        (1, 2**63 - 1, {"log": True}),
    ],
)
def test_whole_numbers_may_span_any_range(low, high, options):
    study = new_study("maximize")
    study.optimize(lambda trial: math.asinh(trial.suggest_int("n", low, high, **options)), 10)
    assert all(low <= trial.params["n"] <= high for trial in study.trials)
    assert study.best_params["n"] == pytest.approx(high)
