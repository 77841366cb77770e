"""`fewdim suggest` and `fewdim export`, on a model with logarithms and a category."""

import io
import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from fewdim import MultiIndexClassifier, load
from fewdim._export import formats


def designs(result):
    assert result.status == 0, result
    return pd.read_csv(io.StringIO(result.out))


def true_sag(frame):
    return frame.load * np.exp(2 * frame.span - (frame.alloy == "steel"))


def test_the_least_sag_is_found_in_the_tables_own_columns(run, beams):
    result = run("suggest", beams.model, "--minimize")
    found = designs(result)
    assert list(found) == ["span", "load", "paint", "alloy", "sag", "sag_lower", "sag_upper"]
    assert found.alloy[0] == "steel"
    np.testing.assert_allclose(found.load, beams.frame.load.min(), rtol=1e-4)
    np.testing.assert_allclose(found.sag, load(beams.model).predict(found))
    np.testing.assert_allclose(found.sag, true_sag(found), rtol=0.1)
    assert "the model extrapolates" in result.err


def test_a_value_is_met_by_different_designs(run, beams):
    result = run("suggest", beams.model, "--value", 5000, "-n", 3)
    found = designs(result)
    np.testing.assert_allclose(found.sag, 5000, rtol=1e-5)
    np.testing.assert_allclose(true_sag(found), 5000, rtol=0.05)
    assert (np.ptp(found.paint) > 0.3, result.err) == (True, "")


@pytest.mark.parametrize(
    "text",
    [
        "input,lower,upper\nalloy,Steel,Steel\nload,100,200\nSPAN,1.5,1.5\n",
        "Upper;Lower;Input\n200;;load\n1,5;1,5;span\nsteel;steel;alloy\n",
    ],
)
def test_bounds_are_in_the_users_units_and_can_fix_a_category(run, beams, tmp_path, text):
    (bounds := tmp_path / "bounds.csv").write_text(text)
    found = designs(run("suggest", beams.model, "--maximize", "--bounds", bounds))
    assert (found.alloy[0], found.span[0]) == ("steel", 1.5)
    assert 199.99 < found.load[0] <= 200


def test_bounds_may_be_a_space_file_with_rules(run, beams, tmp_path):
    (space := tmp_path / "space.csv").write_text(
        "input,lower,upper,kind,choices\nload,20,200,integer,\nspan,1,2,,\nalloy,,,choice,steel\n"
    )
    found = designs(run("suggest", beams.model, "--value", 1000, "--bounds", space))
    assert (found.load.dtype.kind, found.alloy[0]) == ("i", "steel")
    np.testing.assert_allclose(found.sag, 1000)
    rule = "--require", "load + 100*span <= 290"
    found = designs(run("suggest", beams.model, "--maximize", "--bounds", space, *rule))
    np.testing.assert_allclose(found[["load", "span"]], [[90, 2]])


def test_a_value_between_two_categories_is_out_of_reach(refused, beams, tmp_path):
    (bounds := tmp_path / "bounds.csv").write_text(
        "input,lower,upper\nload,100,101\nspan,1.5,1.5\n"
    )
    between = 100 * np.exp(2.5)
    assert "gaps between" in refused("suggest", beams.model, "--value", between, "--bounds", bounds)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("spam,1,2", "line 2: the model has no column 'spam'. The nearest: 'span'"),
        ("span,1,2\nspan,1,3", "line 3: 'span' has bounds already"),
        ("span,1,2\nload,20\npaint,0,1", "line 3: it needs three cells"),
        ("span,2,1", "above its upper"),
        ("span,1,2\nload,20,heavy", "'heavy'"),
        ("load,0,10", "must be positive"),
        ("alloy,brass,tin", "is a category"),
    ],
)
def test_a_mistake_in_the_bounds_is_named(refused, beams, tmp_path, rows, message):
    (bounds := tmp_path / "bounds.csv").write_text(f"input,lower,upper\n{rows}\n")
    assert message in refused("suggest", beams.model, "--minimize", "--bounds", bounds)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "exactly one"),
        ("--minimize --value 0", "exactly one"),
        ("--value nan", "finite"),
        ("--value -3", "out of reach. Within the bounds, the model predicts from"),
        ("--minimize --require span<=1", "needs a space file"),
        ("--minimize -n 0", "-n"),
        ("--minimize --target lift", "no output 'lift'"),
        ("--minimize --bounds beams.csv", "must have the header input,lower,upper"),
    ],
)
def test_a_mistake_in_the_goal_is_one_line(refused, beams, monkeypatch, flags, message):
    monkeypatch.chdir(beams.table.parent)
    assert message in refused("suggest", beams.model, *flags.split())


def test_a_class_gets_its_probability_and_no_formula(run, beams, tmp_path):
    X = beams.frame[["span"]].rename(columns={"span": "=span"})
    model = MultiIndexClassifier(effort="quick", random_state=0)
    model.fit(X, np.where(beams.frame.span > 1.5, "long", "short")).save(tmp_path / "model")
    found = designs(run("suggest", tmp_path / "model", "--value", 0.5, "--target", "long"))
    assert list(found) == ["'=span", "P(y=long)"]
    np.testing.assert_allclose(found.iloc[0], [1.5, 0.5], atol=0.05)


def test_inputs_beyond_the_data_and_open_limits_are_noted(run, beams, tmp_path):
    (bounds := tmp_path / "bounds.csv").write_text("input,lower,upper\npaint,5,9\nload,20,inf\n")
    result = run("suggest", beams.model, "--maximize", "--bounds", bounds)
    assert "has not seen such values of 'paint', and" in result.err
    assert "where 'load' had no finite one" in result.err


def test_suggestions_can_be_read_back_whatever_the_names(run, beams, tmp_path):
    frame = beams.frame.rename(columns={"span": "-span", "paint": "sag_lower"})
    frame["alloy"] = frame.alloy.replace({"steel": "+", "tin": "=tin"})
    frame.to_csv(table := tmp_path / "t.csv", index=False)
    run("fit", table, "--target", "sag", "--log", "load,sag", "-o", model := tmp_path / "m")
    result = run("suggest", model, "--minimize")
    table.write_text(result.out)
    assert designs(result).alloy[0] == "'+"
    np.testing.assert_allclose(designs(run("predict", model, table)).sag, designs(result).sag)


def test_the_export_takes_and_gives_the_tables_own_units(run, beams, tmp_path):
    result = run("export", beams.model, "-o", tmp_path / "beams.onnx")
    assert "Give 'alloy' as its position, from 0, among" in result.err
    session = onnxruntime.InferenceSession(tmp_path / "beams.onnx")
    stated = session.get_modelmeta().custom_metadata_map
    names, alloys = json.loads(stated["inputs"]), json.loads(stated["categories"])["alloy"]
    columns = beams.frame.assign(alloy=beams.frame.alloy.map(alloys.index))
    (sag,) = session.run(["prediction"], {"X": columns[names].to_numpy(float)})
    np.testing.assert_allclose(sag, load(beams.model).predict(beams.frame), rtol=1e-9)


def test_an_export_that_cannot_be_made_is_one_line(refused, beams, tmp_path, monkeypatch):
    assert "also an input" in refused("export", beams.model, "-o", beams.model)
    assert beams.table.name in refused("export", beams.table, "-o", tmp_path / "out")
    monkeypatch.setattr(formats, "find_spec", lambda name: None)
    assert "fewdim[onnx]" in refused("export", beams.model, "-o", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_the_bars_between_levels_are_not_taken_for_the_separator(run, beams, tmp_path):
    space = tmp_path / "space.csv"
    space.write_text(
        "input,lower,upper,kind,choices\nload,10,90,integer,\nspan,,,choice,1|1.2|1.4|1.6|1.8\n"
        "alloy,,,choice,steel|tin\n"
    )
    found = designs(run("suggest", beams.model, "--maximize", "--bounds", space))
    assert found.loc[0, ["load", "span", "alloy"]].tolist() == [90, 1.8, "tin"]


def test_a_function_that_is_renamed_gets_a_note(run, beams, tmp_path):
    result = run("export", beams.model, "-o", tmp_path / "my beams.c")
    assert result.err.startswith("Note: The function is called my_beams")
