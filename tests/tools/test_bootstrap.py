from unittest.mock import patch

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
from fewdim._fit import workers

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


@pytest.mark.parametrize(("n_inputs", "gated"), [(5, False), (30, True)])
def test_refits_start_from_scratch_and_gate_inputs_only_if_rows_are_few(
    n_inputs, gated, monkeypatch
):
    wide = np.c_[X, np.random.default_rng(0).uniform(-1, 1, (len(X), n_inputs - 5))]
    model = MultiIndexRegressor(rank=1, effort="quick", sparse=True, random_state=0).fit(wide, y)
    starts, train = [], workers.train

    def watched(job):
        if job.start is None:
            starts.append(bool(job.stage.hyper.gates))
        return train(job)

    monkeypatch.setattr(workers, "train", watched)
    bootstrap(model, wide, y, n_resamples=2, random_state=0)
    assert set(starts) == {gated}
    assert len(starts) >= 2 * model.cv


def test_a_sparse_model_gives_a_clear_effect_a_range_without_zero():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(150, 6))
    values = rows[:, 0] + 0.2 * rows[:, 1] + rng.normal(0, 0.4, 150)  # z is about 6
    model = MultiIndexRegressor(effort="quick", sparse=True, random_state=0).fit(rows, values)
    ranges = bootstrap(model, rows, values, n_resamples=20, random_state=0).to_frame().loc[1]
    assert 0.05 < ranges.lower.iloc[1] < 0.2 < ranges.upper.iloc[1] < 0.35


def test_with_a_direction_for_every_input_the_ranges_do_not_collapse():
    frame = pd.DataFrame(X[:, :2], columns=["span", "load"])
    values = 2 * frame.span + frame.load**2 + np.random.default_rng(0).normal(0, 0.3, len(X))
    model = MultiIndexRegressor(rank=2, effort="quick", random_state=0).fit(frame, values)
    result = bootstrap(model, frame, values, n_resamples=10, random_state=0)
    table, replicates = result.to_frame(), result.replicates
    assert result.angle == np.sort(replicates.angles[:, 0])[8] > 0.01
    assert result.angles.tolist() == [result.angle, 0]
    assert table.estimate[2, "span"] == model.loadings_[1, 0]
    assert table.upper[1, "load"] - table.lower[1, "load"] > 0.02
    assert ((table.lower <= table.estimate) & (table.estimate <= table.upper)).all()
    lower, upper = (end + side * 1e-12 for end, side in zip(result.loadings, (-1, 1), strict=True))
    assert (((lower <= replicates.loadings) & (replicates.loadings <= upper)).sum(0) >= 9).all()
    np.testing.assert_allclose(np.linalg.norm(replicates.loadings, axis=2), 1)


@pytest.mark.filterwarnings("ignore::fewdim.DataWarning")
def test_the_clusters_that_a_fit_found_are_drawn_whole():
    rng, designs = np.random.default_rng(0), np.arange(30).repeat(4)
    rows = X[designs] + rng.normal(0, 1e-3, (120, 5))
    values = y[designs] + rng.normal(0, 0.01, 120)
    model = MultiIndexRegressor(effort="quick", random_state=0).fit(rows, values)
    assert "clustered_rows" in [finding.code for finding in model.diagnostics_]
    drawn, fit = [], MultiIndexRegressor.fit

    def watched(self, X, *arguments, **keywords):
        drawn.append((X[:, None, 0] == rows[:, 0]).sum(axis=0).reshape(30, 4))
        return fit(self, X, *arguments, **keywords)

    with patch.object(MultiIndexRegressor, "fit", watched):
        bootstrap(model, rows, values, n_resamples=2, random_state=0)
    assert len(drawn) == 2
    assert all((counts == counts[:, :1]).all() and counts.min() == 0 for counts in drawn)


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
