import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fewdim import (
    MultiIndexClassifier,
    MultiIndexRegressor,
    _progress,
    bootstrap,
    datasets,
    principal_angles,
)
from fewdim._selection import workers

TEACHER = datasets.planted(5, 1, link=lambda z: np.tanh(2 * z[:, 0]), random_state=0)
X, y = TEACHER.sample(60, noise=0.2, random_state=0)


@pytest.fixture(scope="module")
def model():
    return MultiIndexRegressor(effort="quick", random_state=0).fit(X, y)


def test_the_ranges_hold_the_truth(model):
    done = []
    with _progress.reporting(done.append):
        result = bootstrap(model, X, y, n_resamples=20, random_state=0)
    truth = TEACHER.basis[:, 0] * model.scale_
    assert principal_angles(model.loadings_.T, truth)[0] < result.angle < 0.3
    assert result.rank_counts.sum() == 20
    assert result.rank_counts.argmax() == model.rank_ == 1
    lower, upper = result.loadings
    assert ((lower <= model.loadings_) & (model.loadings_ <= upper) & (upper - lower < 0.3)).all()
    lower, upper = result.singular_values
    assert upper[1] < lower[0] < model.subspace_.singular_values[0] < upper[0]
    assert done == [0.25, 0.5, 0.75, 1]


@pytest.mark.filterwarnings("ignore:No direction")
def test_copies_of_a_row_do_not_make_noise_look_like_structure():
    noise = np.random.default_rng(0).normal(size=60)
    model = MultiIndexRegressor(effort="quick", random_state=0).fit(X, noise)
    result = bootstrap(model, X, noise, n_resamples=10, random_state=0)
    assert result.rank_counts[0] >= 7
    assert result.loadings[0].shape == (0, 5)


@pytest.mark.parametrize("sparse", [False, True])
def test_refits_start_from_scratch_and_gate_inputs_as_the_model_does(sparse, monkeypatch):
    model = MultiIndexRegressor(effort="quick", sparse=sparse, random_state=0).fit(X, y)
    starts, train = [], workers.train

    def watched(job):
        if job.start is None:
            starts.append(bool(job.stage.hyper.gates))
        return train(job)

    monkeypatch.setattr(workers, "train", watched)
    bootstrap(model.set_params(sparse="auto"), X, y, n_resamples=2, random_state=0)
    assert starts == [sparse] * 2 * model.cv


def test_the_result_does_not_depend_on_the_workers(model):
    one, two = (bootstrap(model, X, y, n_resamples=3, n_jobs=n, random_state=0) for n in (1, 2))
    np.testing.assert_array_equal(one.loadings, two.loadings)


def test_a_model_of_logarithms_takes_the_tables_own_values(model):
    frame, target = pd.DataFrame(np.exp(X), columns=list("abcde")), np.exp(y)
    of_logs = clone(model).set_params(log_features=range(5), log_target=True).fit(frame, target)
    logged = bootstrap(of_logs, frame, target, n_resamples=2, random_state=0)
    inputs, values = np.log(frame.to_numpy()), np.log(target)
    plain = bootstrap(
        clone(model).fit(inputs, values), inputs, values, n_resamples=2, random_state=0
    )
    np.testing.assert_array_equal(logged.loadings, plain.loadings)


def test_a_rare_class_and_two_groups_survive_resampling(model):
    labels = np.where(y > np.sort(y)[-3], "rare", np.where(y > 0, "high", "low"))
    classifier = MultiIndexClassifier(effort="quick", random_state=0).fit(X, labels)
    assert bootstrap(classifier, X, labels, n_resamples=4, random_state=0).rank_counts.sum() == 4
    grouped = bootstrap(model, X, y, n_resamples=4, groups=np.arange(60) % 2, random_state=0)
    assert grouped.rank_counts.sum() == 4


def test_a_resample_that_lacks_a_class_is_drawn_again():
    groups, labels = np.arange(60) // 15, np.arange(60) // 15 < 2
    classifier = MultiIndexClassifier(rank=1, effort="quick", random_state=0)
    classifier.fit(X, labels, groups=groups)
    result = bootstrap(classifier, X, labels, n_resamples=10, groups=groups, random_state=0)
    assert result.rank_counts.tolist() == [0, 10]


def test_a_column_of_labels_and_a_spent_generator_of_splits_change_nothing():
    classifier = MultiIndexClassifier(effort="quick", random_state=0).fit(X, y > 0)
    plain = bootstrap(classifier, X, y > 0, n_resamples=2, random_state=0)
    classifier.set_params(cv=(split for split in ()))
    other = bootstrap(classifier, X, (y > 0)[:, None], n_resamples=2, random_state=0)
    np.testing.assert_array_equal(other.loadings, plain.loadings)


def test_what_the_fit_had_and_the_bootstrap_lacks_is_warned_of():
    groups, weights = np.arange(60) // 3, np.arange(60) % 3
    model = MultiIndexRegressor(effort="quick", random_state=0).fit(X, y, weights, groups=groups)
    with pytest.warns(UserWarning, match="fitted with groups, but"):
        bootstrap(model, X, y, n_resamples=2, sample_weight=weights, random_state=0)


def test_labels_that_the_model_never_saw_are_refused():
    classifier = MultiIndexClassifier(effort="quick", random_state=0).fit(
        X, np.where(y > 0, "a", "b")
    )
    with pytest.raises(ValueError, match="the label 'c'"):
        bootstrap(classifier, X, np.where(y > 0, "a", "c"))


def test_bad_calls_are_refused(model):
    with pytest.raises(NotFittedError):
        bootstrap(MultiIndexRegressor(), X, y)
    for change, cause in [
        ({"n_resamples": 1}, "n_resamples"),
        ({"coverage": 90}, "coverage"),
        ({"X": X[:, :3]}, "3 features"),
        ({"y": X[:, :2]}, "outputs"),
        ({"groups": np.zeros(60)}, "one group"),
    ]:
        with pytest.raises(ValueError, match=cause):
            bootstrap(model, **{"X": X, "y": y} | change)
