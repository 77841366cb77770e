"""Each display draws the model's own numbers."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from fewdim import MultiIndexClassifier, MultiIndexRegressor, plot
from fewdim._estimators.base import of_table

X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (70, 4)), columns=["a", "$b^$", "c", "d"])
Y = np.c_[X.a**2, X["$b^$"] + X.a]
LABELS = np.where(X.a > 0.2, "_high", np.where(X.c > 0, "$mid^$", "low"))


@pytest.fixture(scope="module")
def model():
    return MultiIndexRegressor(rank=2, effort="quick", random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def classifier():
    return MultiIndexClassifier(rank=2, effort="quick", random_state=0).fit(X, LABELS)


@pytest.fixture
def ax():
    """Axes that must also render, which a name taken for mathematics would not."""
    figure = Figure()
    yield figure.add_subplot()
    figure.draw_without_rendering()


def texts(labels):
    return [label.get_text() for label in labels]


def test_singular_values_are_split_at_the_rank(model, ax):
    sigma = model.subspace_.singular_values
    ranges = SimpleNamespace(singular_values=(sigma / 2, sigma * 2))
    display = plot.SingularValuesDisplay.from_estimator(model, bootstrap=ranges, ax=ax)
    np.testing.assert_array_equal(display.kept_.get_ydata(), sigma[:2])
    assert len(display.left_out_.get_ydata()) == len(sigma) - 2
    np.testing.assert_allclose(ax.collections[0].get_segments()[0][:, 1], sigma[0] * np.r_[0.5, 2])


def test_without_axes_a_display_makes_a_figure(model):
    display = plot.RankScoresDisplay.from_estimator(model)
    assert display.figure_ is pyplot.gcf()
    pyplot.close(display.figure_)


@pytest.mark.parametrize(
    ("best", "scale", "heights"), [(0.8, "linear", [0, 0.8, 0.5]), (0.999, "log", [1, 0.001, 0.5])]
)
def test_nearly_perfect_scores_are_drawn_by_what_they_lack(ax, best, scale, heights):
    scores = np.array([0, best])
    display = plot.RankScoresDisplay(scores=scores, errors=scores / 1e4, rank=1, linear_score=0.5)
    display.plot(ax)
    assert ax.get_yscale() == scale
    np.testing.assert_allclose(
        [*display.line_.get_ydata(), display.linear_.get_ydata()[0]], heights
    )


def test_loadings_are_named_and_the_largest_come_first(model, ax):
    display = plot.LoadingsDisplay.from_estimator(model, direction=1, max_inputs=2, ax=ax)
    drawn = dict(zip(texts(ax.get_yticklabels()), display.bars_.datavalues, strict=True))
    largest = sorted(zip(X, model.loadings_[1], strict=True), key=lambda pair: -abs(pair[1]))
    assert list(drawn.items()) == largest[:2]


def test_importances_of_one_output_with_the_rest_summed(model, ax):
    display = plot.ImportancesDisplay.from_estimator(model, output="y_1", max_inputs=1, ax=ax)
    assert texts(ax.get_yticklabels()) == ["a", "(3 others)"]
    share = model.output_importances_[0, 0]
    np.testing.assert_allclose(display.bars_.datavalues, [share, 1 - share], atol=1e-12)


def test_the_summary_draws_the_rows_and_the_link(model, ax):
    display = plot.SummaryDisplay.from_estimator(model, X, Y, output=1, ax=ax)
    np.testing.assert_allclose(
        display.scatter_.get_offsets(), np.c_[model.transform(X)[:, 0], Y[:, 1]]
    )


def test_on_its_only_index_the_line_is_the_link(ax):
    single = MultiIndexRegressor(rank=1, effort="quick", random_state=0).fit(X, Y[:, 0])
    z, line = plot.SummaryDisplay.from_estimator(single, X, Y[:, 0], ax=ax).link_.get_data()
    np.testing.assert_allclose(line, single.link(z[:, None]))


def test_the_line_stays_with_the_rows_when_the_indices_depend_on_each_other(ax):
    a, noise = np.random.default_rng(0).uniform(-1, 1, (2, 150))
    rows = np.c_[a, a**2 + 0.2 * noise]
    y = 3 * a + (a > 0) * rows[:, 1] - (a < 0) * rows[:, 1]
    bent = MultiIndexRegressor(rank=2, effort="quick", random_state=0).fit(rows, y)
    z, line = plot.SummaryDisplay.from_estimator(bent, rows, y, ax=ax).link_.get_data()
    first = bent.transform(rows)[:, 0]
    drawn, sliced = np.interp(first, z, line), bent.link(np.c_[first, 0 * first])
    assert np.std(y - drawn) < 0.6 * np.std(y - sliced)


def test_on_two_indices_the_contours_follow_the_link(model, ax):
    display = plot.SummaryDisplay.from_estimator(model, X, Y, n_indices=2, subsample=30, ax=ax)
    assert display.scatter_.get_offsets().shape == (30, 2)
    contour = display.link_.get_paths()[4].vertices
    np.testing.assert_allclose(model.link(contour)[:, 0], display.link_.levels[4], atol=0.01)


def test_a_classifiers_summary_has_its_classes_on_two_indices(classifier, ax):
    display = plot.SummaryDisplay.from_estimator(classifier, X, LABELS, ax=ax)
    assert texts(ax.get_legend().get_texts()) == ["$mid^$", "_high", "low"]
    high = classifier.transform(X)[LABELS == "_high"]
    np.testing.assert_allclose(display.scatter_[1].get_offsets(), high)


def test_predictions_stand_against_observations(model, ax):
    display = plot.PredictionDisplay.from_estimator(model, X, Y + 1, output=1, ax=ax)
    expected = np.c_[Y[:, 1] + 1, model.predict(X)[:, 1]]
    np.testing.assert_allclose(display.scatter_.get_offsets(), expected)


def test_classes_are_counted_with_a_row_for_each_observed_one(classifier, ax):
    display = plot.PredictionDisplay.from_estimator(classifier, X, ["low"] * len(X), ax=ax)
    predicted = [(classifier.predict(X) == label).sum() for label in classifier.classes_]
    assert display.counts_.tolist() == [[0, 0, 0], [0, 0, 0], predicted]


def test_bad_arguments_are_named(model, classifier):
    for draw, message in [
        (lambda: plot.SummaryDisplay.from_estimator(model, X, Y, n_indices=3), "1 or 2"),
        (lambda: plot.SummaryDisplay.from_estimator(model, X, Y[:, 0]), "2 outputs"),
        (lambda: plot.SummaryDisplay.from_estimator(model, X, Y, subsample=0), "subsample"),
        (lambda: plot.SummaryDisplay.from_estimator(classifier, X, ["new"] * 70), "'new'"),
        (lambda: plot.PredictionDisplay.from_estimator(model, X, Y, output="z"), "no output 'z'"),
        (lambda: plot.LoadingsDisplay.from_estimator(model, direction=2), "2 directions"),
        (lambda: plot.ImportancesDisplay.from_estimator(model, max_inputs=0), "max_inputs"),
        (lambda: plot.RankScoresDisplay.from_estimator(MultiIndexRegressor()), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw()


@pytest.mark.filterwarnings("ignore:The input .* is a copy")
def test_a_frame_of_targets_is_matched_by_name_and_another_models_bootstrap_refused():
    inputs = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["u", "v"])
    frame = pd.DataFrame({"b": inputs.v, "other": 0.0, "a": 5 * inputs.u})
    fitted = MultiIndexRegressor(rank=2, effort="quick", random_state=0).fit(
        inputs, frame[["a", "b"]]
    )
    model = of_table(fitted, ["a", "b"])
    display = plot.PredictionDisplay.from_estimator(model, inputs, frame, output="a")
    np.testing.assert_array_equal(display.y_true, frame.a)
    assert model.score(inputs, frame[["b", "a"]]) > 0.99

    other = SimpleNamespace(loadings=np.zeros((2, 1, 5)), singular_values=np.zeros((2, 5)))
    for kind in (plot.LoadingsDisplay, plot.SingularValuesDisplay):
        with pytest.raises(ValueError, match="another model"):
            kind.from_estimator(model, bootstrap=other)
