"""Frames with categories, logarithms and missing cells, from Python and from the command line."""

import json
import re

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import fewdim
from fewdim import MultiIndexClassifier, MultiIndexRegressor, load, plot
from fewdim._cli.main import main


def beams(n, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "span": random.uniform(1, 2, n),
            "load": 10 ** random.uniform(1, 4, n),
            "alloy": random.choice(["brass", "steel", "tin"], n),
            "ribs": random.choice([2, 4, 10], n),
            "welded": random.random(n) < 0.5,
        }
    )
    return frame, sag(frame)


def sag(frame):
    stiffness = (frame.alloy == "steel") * 1 + (frame.ribs == 4) + 0.5 * frame.welded
    return (frame.load * np.exp(2 * frame.span - stiffness)).rename("sag")


def holed(frame, seed):
    gaps = np.random.default_rng(seed).random((2, len(frame))) < 0.08
    return frame.assign(load=frame.load.mask(gaps[0]), alloy=frame.alloy.mask(gaps[1]))


def quick(kind=MultiIndexRegressor, **arguments):
    return kind(**{"effort": "quick", "random_state": 0} | arguments)


def exported(model, folder):
    model.save(folder / "model")
    assert main(["export", str(folder / "model"), "-o", str(folder / "graph")]) == 0
    return onnxruntime.InferenceSession(folder / "graph")


X, y = beams(80, 0)
X_NEW, Y_NEW = beams(200, 1)
ARGUMENTS = {
    "categorical_features": ["alloy", "ribs", "welded"],
    "log_features": ["load"],
    "log_target": True,
    "missing": "impute",
}


@pytest.fixture(scope="module")
def model():
    return quick(**ARGUMENTS).fit(X, y)


@pytest.fixture(scope="module")
def imputing():
    return quick(**ARGUMENTS).fit(holed(X, 0), y)


def test_the_users_columns_and_the_encoded_ones_have_their_own_names(model):
    assert (list(model.feature_names_in_), model.n_features_in_) == (list(X), X.shape[1])
    assert list(model.encoded_names_) == [
        *("span", "log(load)", "alloy=brass", "alloy=steel", "alloy=tin"),
        *("ribs=2", "ribs=4", "ribs=10", "welded"),
    ]
    np.testing.assert_allclose(model.predict(X_NEW), Y_NEW, rtol=0.05)


def test_the_identities_speak_of_the_encoded_columns(model):
    indicators = pd.get_dummies(X, columns=["alloy", "ribs"], prefix_sep="=")
    encoded = indicators.assign(**{"log(load)": np.log(X.load)})[model.encoded_names_]
    encoded = encoded.to_numpy(float)
    np.testing.assert_allclose(model.transform(X), (encoded - model.mean_) @ model.components_.T)
    np.testing.assert_allclose(np.exp(model.network_.predict(encoded)), model.predict(X))
    np.testing.assert_array_equal(model.link(model.transform(X)), model.predict(X))
    np.testing.assert_array_equal(model.predict(X.iloc[:, ::-1].assign(z=0)), model.predict(X))


def as_polars(frame, alloy):
    columns = frame.astype(object).where(frame.notna(), None).to_dict("list")
    return pl.DataFrame(columns).cast({"alloy": alloy})


@pytest.mark.parametrize(
    "dress",
    [
        lambda frame: frame.astype({"alloy": "category", "ribs": "category"}),
        lambda frame: frame.astype(object).set_axis(range(len(frame), 0, -1)),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"ribs": str}),
        lambda frame: as_polars(frame, pl.String),
        lambda frame: as_polars(frame, pl.Categorical),
        lambda frame: as_polars(frame, pl.Enum(["tin", "steel", "brass"])),
    ],
)
def test_any_kind_of_frame_gives_the_same_model(imputing, dress):
    other, new = quick(**ARGUMENTS).fit(dress(holed(X, 0)), y), holed(X_NEW, 1)
    np.testing.assert_array_equal(other.predict(dress(new)), imputing.predict(new))


@pytest.mark.parametrize("logs", [[1], np.arange(5) == 1])
def test_an_array_takes_indices_or_a_mask(model, logs):
    other = quick(categorical_features=[2, 3, 4], log_features=logs, log_target=True)
    other.fit(X.to_numpy(), y)
    np.testing.assert_array_equal(other.predict(X_NEW.to_numpy()), model.predict(X_NEW))
    assert fewdim.suggest(other, "min", random_state=0).X[0, 2:].tolist() == ["steel", 4, True]


def test_the_command_line_gives_the_same_model_and_its_clone_fits_again(imputing, tmp_path):
    table, saved = tmp_path / "beams.csv", tmp_path / "beams.fewdim"
    holed(X, 0).assign(sag=y).to_csv(table, index=False)
    flags = "--target sag --log load,sag --categorical ribs --impute --effort quick --jobs 1"
    assert main(["fit", str(table), *flags.split(), "-o", str(saved)]) == 0
    new = holed(X_NEW, 1)
    for other in (load(saved), clone(load(saved)).fit(holed(X, 0), y)):
        assert type(other) is MultiIndexRegressor
        np.testing.assert_array_equal(other.predict(new), imputing.predict(new))

    new.to_csv(table, index=False)
    assert main(["predict", str(saved), str(table), "-o", str(tmp_path / "out.csv")]) == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").sag, imputing.predict(new))
    assert main(["report", str(saved), str(table), "-o", str(tmp_path / "page.html")]) == 2
    new.assign(sag=Y_NEW).to_csv(table, index=False)
    assert main(["report", str(saved), str(table), "-o", str(tmp_path / "page.html")]) == 0
    assert "All 200 new rows" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_numbers_and_booleans_are_not_encoded():
    plain = X[["span", "load", "welded"]]
    model = quick().fit(plain.astype({"span": str, "load": object}), y)
    assert list(model.encoded_names_) == list(model.feature_names_in_) == list(plain)
    as_array = quick().fit(np.array(plain, dtype=float, order="C"), y)
    np.testing.assert_allclose(
        model.predict(plain.astype(float)), as_array.predict(plain.to_numpy(float))
    )


def test_a_fit_on_an_array_has_no_feature_names_even_if_it_encodes():
    model = quick(log_features=[1]).fit(X[["span", "load"]], y)
    model.fit(X[["span", "load"]].to_numpy(), y)
    assert not hasattr(model, "feature_names_in_")
    assert list(model.encoded_names_) == ["0", "log(1)"]


def test_a_pipeline_and_a_grid_search_take_categories_even_rare_ones():
    frame = X.assign(alloy=pd.Categorical(["gold", *X.alloy[1:]]))
    steps = make_pipeline(quick(log_features=["load"], log_target=True))
    search = GridSearchCV(steps, {"multiindexregressor__rank": [0, 2]}, cv=KFold(2))
    with pytest.warns(UserWarning, match="No training row had the value of 'alloy' on row 0"):
        search.fit(frame, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert list(search.best_estimator_.get_feature_names_out(list(X))) == ["index_1", "index_2"]


@pytest.mark.filterwarnings("ignore:The input .* is a copy")
def test_spellings_of_one_value_are_joined_unless_the_dtype_or_their_length_parts_them():
    frame = pd.DataFrame({"a": ["steel", "tin", "steel", "Steel."] * 5, "b": ["Aa", "aa"] * 10})
    frame = frame.assign(c=pd.Categorical(["AaBb", "AABB", "NA", "AABB"] * 5), x=X.span[:20])
    with pytest.warns(UserWarning, match="took 'Steel.' for 'steel'"):
        model = quick().fit(frame, frame.x)
    assert list(model.encoded_names_) == ["a=tin", "b=aa", "c=AABB", "c=AaBb", "c=NA", "x"]


@pytest.mark.filterwarnings("ignore:The input .* is a copy")
def test_a_missing_cell_is_estimated_from_its_row_and_from_training_rows_alone():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(300, 1)) + 0.05 * random.normal(size=(300, 3))
    target, gappy = inputs[:, 0].copy(), inputs.copy()
    gappy[200:, 0] = np.nan
    model = quick(missing="impute").fit(inputs[:200], target[:200])
    assert model.score(gappy[200:], target[200:]) > 0.97  # the column's mean would give 0
    np.testing.assert_allclose(model.predict(gappy[:201])[-1], model.predict(gappy[200:201])[0])


@pytest.mark.filterwarnings("ignore:.* rows form .* clusters", "ignore:The input .* is a copy")
def test_a_sweep_lends_a_row_the_values_of_its_design(tmp_path):
    random = np.random.default_rng(0)
    inputs = np.repeat(random.normal(size=(40, 5)), 4, axis=0)
    inputs[:, 4] = random.normal(size=160)
    gappy = np.where(random.random(inputs.shape) < [0.1, 0.1, 0, 0, 0], np.nan, inputs)
    model = quick(missing="impute").fit(gappy, inputs[:, 0])
    lacking = np.isnan(gappy[:, 0])
    assert model.score(gappy[lacking], inputs[lacking, 0]) > 0.5  # a regression would give 0
    (predicted,) = exported(model, tmp_path).run(["prediction"], {"X": gappy})
    np.testing.assert_allclose(predicted, model.predict(gappy), atol=1e-8)


def test_the_model_can_use_the_fact_that_a_cell_was_missing():
    lacks = np.arange(80) % 4 == 0
    frame = X[["span", "load"]].assign(load=X.load.mask(lacks))
    model = quick(missing="impute").fit(frame, X.span + 3 * lacks)
    assert list(model.encoded_names_) == ["span", "load", "missing(load)"]
    np.testing.assert_allclose(model.predict(frame), X.span + 3 * lacks, atol=0.05)
    shown = plot.ImportancesDisplay.from_estimator(model)
    assert (shown.names, shown.importances.argmax()) == (["span", "load"], 1)


def test_gradients_are_in_the_users_units_and_categories_need_none():
    slopes = pd.DataFrame({"load": y / X.load, "span": 2 * y})
    with pytest.warns(UserWarning, match="sign reversed"):
        quick(**ARGUMENTS).fit(X, y, gradients=-slopes)
    model = quick(**ARGUMENTS).fit(holed(X, 0), y, gradients=slopes)
    assert np.median(model.predict_gradient(X)[:, :2] / slopes[["span", "load"]]) == pytest.approx(
        1, abs=0.1
    )


def test_the_tools_work_on_such_a_model(imputing, tmp_path):
    found = fewdim.suggest(imputing, "min", random_state=0)
    assert list(found.X) == list(X)
    np.testing.assert_allclose(found.prediction, imputing.predict(found.X))
    bounds = pd.DataFrame({"welded": [0, 0], "ribs": [10, 10]})
    held = fewdim.suggest(imputing, "min", bounds=bounds, random_state=0).X
    assert (held.ribs[0], held.welded[0]) == (10, False)

    ranges = fewdim.bootstrap(imputing, holed(X, 0), y, n_resamples=2, random_state=0)
    display = plot.LoadingsDisplay.from_estimator(imputing, bootstrap=ranges)
    assert display.names[-2:] == ["missing(load)", "missing(alloy)"]

    fewdim.report(imputing, holed(X, 0), y, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "All 80 training rows" in page
    assert re.search(r"<h1>.*log\(sag\)", page)


def test_the_onnx_graph_imputes_as_the_model_does(imputing, tmp_path):
    session = exported(imputing, tmp_path)
    categories = json.loads(session.get_modelmeta().custom_metadata_map["categories"])
    new = holed(X_NEW, 1).assign(span=X_NEW.span.mask(X_NEW.ribs == 2))
    places = {name: {level: at for at, level in enumerate(of)} for name, of in categories.items()}
    codes = {name: new[name].map(str).map(places[name]) for name in places}
    rows = new.assign(**codes)[imputing.feature_names_in_].to_numpy(float)
    (predicted,) = session.run(["prediction"], {"X": rows})
    np.testing.assert_allclose(predicted, imputing.predict(new), rtol=1e-9)


def test_a_classifier_takes_the_same_frames(tmp_path):
    labels = np.where(X.alloy == "steel", "stiff", "soft")
    model = quick(MultiIndexClassifier, missing="impute", log_features=["load"])
    assert model.fit(holed(X, 0), labels).score(X, labels) > 0.95
    fewdim.report(model, X, labels, tmp_path / "page.html")
    assert "accuracy" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "frame", "message"),
    [
        ({}, holed(X, 0), r"'load' is NaN .* rows 2, 3.*missing=\"impute\""),
        ({}, holed(X, 0).rename_axis("run")[["load"]], "runs 2, 3"),
        ({"missing": "drop"}, X, "missing must be"),
        ({"missing": "impute"}, X.assign(span=np.nan), "Every training row lacks 'span'"),
        ({"missing": "impute"}, X.assign(span=np.inf), "infinite"),
        ({"log_features": ["lode"]}, X, "log_features.*The nearest: 'load'"),
        ({"log_features": "load"}, X, "log_features must be a list"),
        ({"log_features": [5]}, X, "indices from 0 to 4"),
        ({"log_features": ["alloy"]}, X, "not the category 'alloy'"),
        ({"log_features": ["load"]}, X[["span", "load"]].to_numpy(), "have none"),
        ({"log_features": ["span"]}, X.assign(span=X.span - 1.5), "positive.*'span'"),
        ({"log_target": "yes"}, X, "log_target must be"),
        ({"categorical_features": ["ribs"]}, X, "'alloy' must hold numbers"),
        ({}, X.assign(span=[*X.span[1:], "oops"]), "'oops' on row 79"),
        ({}, X.assign(name=[f"beam {k}" for k in range(80)]), "'name' has 80 different values"),
    ],
)
def test_a_mistake_is_named(arguments, frame, message):
    with pytest.raises(ValueError, match=message):
        quick(**arguments).fit(frame, y)


def test_new_rows_that_the_model_cannot_take_are_named(model):
    for frame, message in [
        (X.assign(alloy="gold"), "'gold' on rows 0, 1"),
        (X.assign(load=-1), "'load' is -1 on row 0"),
        (X.drop(columns="span"), "no column 'span'"),
        (X.to_numpy()[:, :3], "has 3 features"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(frame)


@pytest.mark.parametrize(
    "times",
    [
        pd.timedelta_range("1 day", periods=30),
    ],
)
def test_a_column_of_times_among_numbers_is_named(times):
    X = pd.DataFrame({"load": np.arange(30.0), "when": times})
    with pytest.raises(TypeError, match="dates or durations in 'when'"):
        MultiIndexRegressor().fit(X, X.load)


@pytest.mark.parametrize("backend", ["pyarrow", "numpy_nullable"])
def test_extension_dtypes_give_the_model_that_plain_ones_do(backend):
    plain = holed(X, 0)
    typed = plain.convert_dtypes(dtype_backend=backend)
    first, second = (quick(missing="impute", rank=1).fit(frame, y) for frame in (plain, typed))
    assert "alloy=tin" in second.encoded_names_
    np.testing.assert_array_equal(second.predict(typed), first.predict(plain))

    classifier = quick(MultiIndexClassifier, rank=0)
    assert classifier.fit(typed[["span"]], typed.welded).classes_.dtype == bool
    with pytest.raises(ValueError, match="no label"):
        classifier.fit(typed[["span"]], typed.alloy)
