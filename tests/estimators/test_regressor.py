import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, ShuffleSplit

from fewdim import MultiIndexRegressor, datasets, principal_angles, subspace_distance

TEACHER = datasets.planted(8, 2, link=lambda z: np.sin(2 * z[:, 0]) + z[:, 1] ** 2, random_state=0)
X, y = TEACHER.sample(120, noise=0.05, random_state=0)
X_NEW, Y_NEW = TEACHER.sample(1000, random_state=1)


def quick(**arguments):
    return MultiIndexRegressor(**{"effort": "quick", "random_state": 0} | arguments)


@pytest.fixture(scope="module")
def models():
    return [MultiIndexRegressor(random_state=seed).fit(X, y) for seed in range(3)]


@pytest.fixture(scope="module")
def model(models):
    return models[0]


def test_it_finds_a_planted_subspace(models):
    assert np.median([m.rank_ for m in models]) == 2
    assert np.median([subspace_distance(m.components_.T, TEACHER.basis) for m in models]) < 0.06
    assert np.median([m.score(X_NEW, Y_NEW) for m in models]) > 0.995
    assert 0.99 < np.median([m.cv_score_ for m in models]) < 0.9985  # the noise allows 0.9975


def test_the_model_really_is_the_reduced_one(model):
    Z = model.transform(X_NEW)
    np.testing.assert_allclose(Z, (X_NEW - model.mean_) @ model.components_.T)
    np.testing.assert_array_equal(model.link(Z), model.predict(X_NEW))
    np.testing.assert_allclose(model.network_.predict(X_NEW), model.predict(X_NEW), atol=1e-9)


def test_the_attributes_keep_their_promises(model):
    loadings, rank = model.loadings_, model.rank_
    np.testing.assert_allclose(loadings, model.components_ * model.scale_)
    np.testing.assert_allclose(loadings @ loadings.T, np.eye(rank), atol=1e-12)
    assert (loadings.max(axis=1) == np.abs(loadings).max(axis=1)).all()
    np.testing.assert_array_equal(model.subspace_.basis[:, :rank], loadings.T)
    assert model.subspace_.singular_values.shape == (8,)
    assert len(model.rank_scores_) == len(model.rank_scores_se_) >= 4
    assert model.rank_scores_[0] <= 0 < model.rank_scores_[1] < model.rank_scores_[2]
    assert model.cv_score_ == model.rank_scores_[rank] == pytest.approx(model.output_scores_[0])
    assert set(model.best_params_) == {"rank", "depth", "alpha", "width", "smoothness", "sparse"}


def test_importances_are_shares_of_the_squared_standardised_slopes(model):
    activity = np.square(model.predict_gradient(X) * model.scale_).mean(axis=0)
    np.testing.assert_allclose(model.feature_importances_, activity / activity.sum())


def test_gradients_match_finite_differences(model):
    numeric = [(model.predict(X + h) - model.predict(X - h)) / 2e-5 for h in 1e-5 * np.eye(8)]
    np.testing.assert_allclose(model.predict_gradient(X), np.transpose(numeric), atol=1e-5)


def test_a_prediction_does_not_depend_on_its_batch(model):
    alone = [model.predict(row[None])[0] for row in X_NEW[:20]]
    np.testing.assert_allclose(model.predict(X_NEW)[:20], alone, rtol=0, atol=1e-11)


def test_intervals_widen_with_their_coverage(model):
    lower, upper = np.swapaxes([model.predict_interval(X_NEW, c) for c in (0.5, 0.9, 0.999)], 0, 1)
    assert (np.diff([*lower[::-1], model.predict(X_NEW), *upper], axis=0) > 0).all()
    np.testing.assert_array_equal(model.predict_interval(X_NEW), [lower[1], upper[1]])
    assert np.isinf([lower[2], upper[2]]).all()  # 120 rows cannot vouch for it
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X_NEW, 90)


@pytest.mark.parametrize("value", [0.0, 0.1, 3e12])
def test_a_constant_target_gives_rank_0(value):
    with pytest.warns(UserWarning, match="rank is 0"):
        model = MultiIndexRegressor(random_state=0).fit(X, np.full(120, value))
    assert (model.rank_, model.cv_score_, model.transform(X).shape) == (0, 0, (120, 0))
    assert (model.predict(X_NEW) == value).all()
    assert not model.feature_importances_.any()
    assert not model.predict_gradient(X).any()


def test_a_linear_target_gives_its_direction():
    slopes = np.array([3.0, -2, 1, 0, 0.5, -1, 0, 2])
    model = MultiIndexRegressor(random_state=0).fit(X, X @ slopes + 7)
    assert model.rank_ == 1
    assert np.degrees(principal_angles(model.components_.T, slopes)[0]) < 1
    np.testing.assert_allclose(model.predict_gradient(X_NEW), np.tile(slopes, (1000, 1)), atol=0.01)


def test_units_that_change_no_rounding_give_the_same_model():
    units = 2.0 ** np.array([20, -20, 0, 3, 0, 0, -7, 1])
    other, plain = quick().fit(X * units, 2.0**40 * y), quick().fit(X, y)
    assert other.rank_ == plain.rank_ > 0
    np.testing.assert_allclose(other.loadings_, plain.loadings_, atol=1e-9)
    np.testing.assert_allclose(
        other.predict(X_NEW * units) / 2**40, plain.predict(X_NEW), atol=1e-9
    )


@pytest.mark.filterwarnings("ignore:.* rows form .* clusters", "ignore:The inputs .* move together")
def test_constant_and_repeated_columns_and_near_duplicate_rows():
    inputs = np.c_[X, np.full(120, 0.1), X[:, 0]]
    model = quick().fit(
        np.r_[inputs, inputs[:30] * np.r_[np.full(8, 1 + 1e-13), 1, 1]], np.r_[y, y[:30]]
    )
    assert not model.components_[:, 8].any()
    assert model.score(np.c_[X_NEW, np.full(1000, 5.0), X_NEW[:, 0]], Y_NEW) > 0.98


def test_more_inputs_than_rows(data):
    table = pd.read_csv(data / "tables" / "gasoline.csv")
    fits = [quick(random_state=seed).fit(table.iloc[:50, :-1], table.y[:50]) for seed in range(9)]
    assert np.median([fit.score(table.iloc[50:, :-1], table.y[50:]) for fit in fits]) > 0.85


def test_the_seed_decides_the_model_whatever_the_workers():
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    one, two = (quick(n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    np.testing.assert_array_equal(one.predict(X_NEW), two.predict(X_NEW))
    assert (quick(random_state=None).fit(X, y).predict(X_NEW) != one.predict(X_NEW)).any()
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


def test_fixed_arguments_are_honoured():
    fixed = {"rank": 3, "depth": 5, "alpha": 1e-3, "width": 6, "smoothness": 0.0, "sparse": True}
    model = quick(**fixed).fit(X, y)
    assert model.best_params_ == fixed
    assert model.components_.shape == (3, 8)
    assert not model.network_.softness.any()
    assert model.score(X_NEW, Y_NEW) > 0.9


@pytest.mark.parametrize("rank", [0, 1, 8])
def test_any_rank_can_be_fixed_without_linear_layers(rank):
    model = quick(rank=rank, depth=2, width=3).fit(X, y)
    np.testing.assert_allclose(model.loadings_ @ model.loadings_.T, np.eye(rank), atol=1e-12)
    assert len(model.rank_scores_) > min(rank + 1, 8)


def test_without_standardize_the_inputs_share_one_scale():
    inputs = X * np.arange(1, 9)
    assert np.ptp(quick(standardize=False).fit(inputs, y).scale_) == 0
    np.testing.assert_allclose(quick().fit(inputs, y).scale_, inputs.std(axis=0))


def test_a_row_of_no_weight_has_no_effect():
    spoiled = quick().fit(
        np.r_[X, 100 * X[:9]], np.r_[y, -50 * y[:9]], np.r_[np.ones(120), np.zeros(9)]
    )
    assert spoiled.rank_ > 0
    np.testing.assert_array_equal(spoiled.predict(X_NEW), quick().fit(X, y).predict(X_NEW))


@pytest.mark.filterwarnings("ignore:No direction")
@pytest.mark.parametrize("cv", [5, GroupKFold(3)])
@pytest.mark.filterwarnings("ignore:With .* distinct rows")
def test_groups_keep_near_copies_from_flattering_the_score(cv):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(20), 5)
    inputs, noise = X[groups] + 1e-3 * rng.normal(size=(100, 8)), rng.normal(size=20)[groups]
    assert quick().fit(inputs, noise, groups=np.arange(len(noise))).cv_score_ > 0.5
    assert quick(cv=cv).fit(inputs, noise, groups=groups.astype(str)).cv_score_ < 0.2


def test_a_splitter_and_its_list_of_splits_agree():
    splitter = ShuffleSplit(2, test_size=0.3, random_state=0)
    models = [quick(cv=cv).fit(X, y) for cv in (splitter, list(splitter.split(X)))]
    assert models[0].cv_score_ == models[1].cv_score_ > 0.9


def test_data_frames_keep_their_names(capsys):
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = quick(rank=2, verbose=1).set_output(transform="pandas").fit(frame, y)
    assert list(model.transform(frame).columns) == ["index_1", "index_2"]
    assert model.predict(frame).shape == (120,)
    assert "100%" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:With .* distinct rows")
def test_too_few_settings_are_named_as_the_cause_of_rank_0():
    inputs = np.tile([[0.0], [1.0]], (20, 1))
    with pytest.warns(UserWarning, match="only 2 settings"):
        quick().fit(inputs, 3 * inputs[:, 0])
