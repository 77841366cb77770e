import numpy as np
import pandas as pd
import pytest

from fewdim import MultiIndexClassifier, MultiIndexRegressor, datasets, subspace_distance


def three_outputs(z):
    return np.c_[np.sin(2 * z[:, 0]), z[:, 1] ** 2, z[:, 0] * z[:, 1]]


TEACHER = datasets.planted(8, 2, link=three_outputs, random_state=0)
X, Y = TEACHER.sample(80, noise=0.02, random_state=0)
X_NEW, Y_NEW = TEACHER.sample(500, random_state=1)


def quick(seed=0):
    return MultiIndexRegressor(effort="quick", random_state=seed)


def true_gradients(inputs):
    steps = 1e-6 * np.eye(8)
    return np.stack([(TEACHER(inputs + h) - TEACHER(inputs - h)) / 2e-6 for h in steps], axis=-1)


def test_outputs_share_a_subspace_and_count_equally_in_any_units():
    units = np.array([2.0**-20, 1, 2.0**30])  # powers of two change no rounding
    model, plain = quick().fit(X, Y * units), quick().fit(X, Y)
    assert model.rank_ == 2
    assert subspace_distance(model.components_.T, TEACHER.basis) < 0.05
    np.testing.assert_allclose(model.predict(X_NEW) / units, plain.predict(X_NEW), atol=1e-9)
    assert (model.output_scores_ > 0.95).all()
    assert model.cv_score_ == pytest.approx(model.output_scores_.mean())
    np.testing.assert_allclose(model.output_importances_[0], TEACHER.basis[:, 0] ** 2, atol=0.05)
    assert model.predict_gradient(X).shape == (80, 3, 8)
    assert model.predict_interval(X)[0].shape == (80, 3)


def test_predictions_have_the_shape_of_y():
    assert quick().fit(X, Y[:, 0]).predict(X).shape == (80,)
    assert quick().fit(X, Y[:, :1]).predict(X).shape == (80, 1)


def test_a_constant_output_beside_others_is_predicted_exactly():
    model = quick().fit(X, np.c_[Y[:, 0], np.full(80, 0.1)])
    assert (model.predict(X_NEW)[:, 1] == 0.1).all()
    assert model.cv_score_ > 0.95


@pytest.mark.filterwarnings("error:.*disagree with the values", "ignore:No direction")
@pytest.mark.filterwarnings("ignore:With .* distinct rows")
def test_gradients_make_few_rows_enough_even_with_some_missing():
    G = true_gradients(X[:20])
    G[::4] = np.nan
    with_them = [quick(seed).fit(X[:20], Y[:20], gradients=G) for seed in range(3)]
    without = [quick(seed).fit(X[:20], Y[:20]) for seed in range(7)]
    assert np.median([model.score(X_NEW, Y_NEW) for model in with_them]) > 0.9
    assert np.mean([model.score(X_NEW, Y_NEW) for model in without]) < 0.7


@pytest.mark.parametrize(("factor", "cause"), [(-1, "sign"), (100, "units"), (0.01, "units")])
def test_gradients_that_disagree_get_a_warning_and_do_no_harm(factor, cause):
    with pytest.warns(UserWarning, match=f"disagree with the values.*{cause}"):
        model = quick().fit(X, Y[:, 0], gradients=factor * true_gradients(X)[:, 0])
    assert model.score(X_NEW, Y_NEW[:, 0]) > 0.98


@pytest.mark.filterwarnings("error")
def test_inexact_adjoints_help_without_a_warning(data):
    table = pd.read_csv(data / "tables" / "onera_m6_drag.csv")
    inputs, G = table.iloc[:, :-1], pd.read_csv(data / "tables" / "onera_m6_drag.grad.csv")
    model = MultiIndexRegressor(random_state=0).fit(inputs[:100], table.y[:100], gradients=G[:100])
    assert model.score(inputs[100:], table.y[100:]) > 0.94


def test_the_classifier_finds_the_plane_of_an_xor():
    xor = datasets.planted(10, 2, link=lambda z: z[:, 0] * z[:, 1], random_state=0)
    inputs, product = xor.sample(1300, random_state=0)
    labels = np.where(product > 0, "same", "other")
    models = [
        MultiIndexClassifier(random_state=k).fit(inputs[:300], labels[:300]) for k in range(5)
    ]
    scores = np.array([model.score(inputs[300:], labels[300:]) for model in models])
    assert [model.rank_ for model in models].count(2) >= 2
    assert np.median([subspace_distance(m.components_[:2].T, xor.basis) for m in models]) < 0.13
    assert np.median(scores) > 0.9
    assert abs(np.median([model.cv_score_ for model in models] - scores)) < 0.05
    odds = np.exp(models[0].network_.predict(inputs[:5]))
    np.testing.assert_allclose(models[0].predict_proba(inputs[:5])[:, 1], odds / (1 + odds))


def test_many_classes_have_a_logit_each():
    labels = np.digitize(Y[:, 0], [-0.4, 0.4]) * 10
    model = MultiIndexClassifier(effort="quick", random_state=0).fit(X, labels)
    odds = np.exp(model.network_.predict(X))
    np.testing.assert_allclose(model.predict_proba(X), odds / odds.sum(axis=1, keepdims=True))
    np.testing.assert_array_equal(model.link(model.transform(X)), model.predict(X))
    assert model.score(X_NEW, np.digitize(Y_NEW[:, 0], [-0.4, 0.4]) * 10) > 0.8


def test_a_rare_class_still_gets_its_direction():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(400, 4))
    labels = rng.logistic(size=400) < 1.3 * inputs[:, 2] - 3
    model = MultiIndexClassifier(effort="quick", random_state=0).fit(inputs, labels)
    assert model.rank_scores_[1] < model.rank_scores_[0] + model.rank_scores_se_[0]
    assert model.feature_importances_[2] > 0.8
