"""Each export in the program that runs it, against the model's own answers."""

import csv
import re
import runpy
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import onnxruntime
import openpyxl
import pandas as pd
import pytest

import fewdim
from fewdim import MultiIndexClassifier, MultiIndexRegressor, Network
from fewdim._cli.main import main
from fewdim._estimators.base import fitted_model, with_fitted
from fewdim._export import workbook

pytestmark = pytest.mark.filterwarnings("ignore::fewdim.DataWarning")

SUFFIXES = [".c", ".fmu", ".m", ".onnx", ".py", ".xlsx"]
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Werror"]

# Each of these would break some format, or run in it, if it were written as it is.
ALLOY, LOAD = "*/ alloy ??/\n#error\r%}\nerror('ran') \\", '=1+1 """{0}</t>&\x01_x0041_'
ALLOYS = ["=2+2", "t*", "tin", "TIN", "µ\"'); exit(1); %\n\\"]


class Case(NamedTuple):
    """A model, rows that it takes, and then changes to the first of them that it refuses."""

    model: Any
    frame: pd.DataFrame
    refused: tuple[tuple[int, float], ...] = ()

    @property
    def columns(self):
        return fitted_model(self.model).encoder.inputs

    @property
    def X(self):
        X = np.empty(self.frame.shape)
        for at, (column, (_, cells)) in enumerate(
            zip(self.columns, self.frame.items(), strict=True)
        ):
            codes = {level: code for code, level in enumerate(column.levels)}
            X[:, at] = cells.astype(object).map(codes) if codes else cells
        changed = np.tile(X[0], (len(self.refused), 1))
        for row, (at, value) in zip(changed, self.refused, strict=True):
            row[at] = value
        return np.r_[X, changed]

    def check(self, Y):
        expected = self.model.predict(self.frame).reshape(len(self.frame), -1)
        if hasattr(self.model, "classes_"):
            positions = np.searchsorted(self.model.classes_, expected)
            expected = np.c_[positions, self.model.predict_proba(self.frame)]
        assert np.isfinite(expected).all()
        expected = np.r_[expected, np.full((len(self.refused), expected.shape[1]), np.nan)]
        np.testing.assert_allclose(np.array(Y), expected, rtol=1e-9, atol=1e-15, strict=True)


def quick(X, y, kind=MultiIndexRegressor, **arguments):
    return kind(effort="quick", random_state=0, **arguments).fit(X, y)


def with_cancelling_units(model, rng):
    """The model with 3,000 more units, in pairs whose terms are 1,000 times their sum."""
    fitted = fitted_model(model)
    link, pairs = fitted.numeric.link, 1500
    W, b, a = rng.normal(size=(pairs, model.rank_)), rng.normal(size=pairs), rng.normal(size=pairs)
    link = Network(
        np.r_[link.W, W, W],
        np.r_[link.b, b, b + 1e-3],
        np.r_[link.a, 30 * a, -30 * a],
        link.c + 10,
        softness=np.r_[link.softness, np.full(2 * pairs, 0.5)],
    )
    return with_fitted(model, replace(fitted, numeric=replace(fitted.numeric, link=link)))


@pytest.fixture(scope="module")
def cases():
    rng = np.random.default_rng(0)
    U = rng.uniform(-1, 1, (80, 3))
    frame = pd.DataFrame(
        {
            ALLOY: pd.Categorical(rng.choice(ALLOYS, 80)),
            LOAD: 10 ** (2 + U[:, 0]),
            "time": 10 ** U[:, 1],
            "y_1": pd.Categorical(rng.choice([2, 4, 10], 80)),  # as an unnamed output is called
            "welded": U[:, 2] > 0,
        }
    )
    steps = frame[ALLOY].cat.codes / 2 + (frame.y_1 == 4) + frame.welded
    Y = np.c_[frame[LOAD] * frame.time**2 * np.exp(steps), U[:, 0] + U[:, 1] + steps + 5]
    beams = quick(frame, Y, log_features=["auto", LOAD], log_target=[True, False])
    assert fitted_model(beams).encoder.inputs[2].knot > 0
    below_the_knot = frame[:3].assign(time=[frame.time[0], 0.01, -0.01])

    holed = frame.mask(rng.random(frame.shape) < 0.05)
    gaps = frame[:3].mask(np.array([[0, 1, 0, 0, 1], [1, 0, 1, 0, 0], [1] * 5], bool))
    swept = pd.DataFrame(np.c_[np.abs(U[:, 1]), U[:, 1:], U[:, 1] ** 2])
    sweeps = quick(swept.to_numpy(), swept.to_numpy() @ [1, 2, 0, 1], missing="impute")
    assert len(fitted_model(sweeps).encoder.imputer.neighbours)

    offset = pd.DataFrame(U * [1, 10, 0.001] + 1e6, columns=[*"abc"])
    plain = pd.DataFrame(U, columns=[*"abc"])
    grades = np.array(ALLOYS[::2])[(1.5 * (U[:, 0] + 1)).astype(int)]
    return {
        "beams": Case(beams, below_the_knot, ((0, 5), (1, 0), (2, np.nan))),
        "gaps": Case(
            quick(holed, Y[:, 1], log_features=[LOAD], missing="impute"), gaps, ((0, 0.5), (1, -1))
        ),
        "sweeps": Case(sweeps, swept[:2].mask(np.eye(2, 4, dtype=bool))),
        "large": Case(with_cancelling_units(quick(offset, U[:, 0] - U[:, 2]), rng), offset[:1]),
        "counts": Case(quick(plain, np.round(5 * np.exp(U[:, 1])), loss="poisson"), plain[:1]),
        "constant": Case(quick(plain[["a"]], U[:, 1], rank=0), plain[["a"]][:1], ((0, np.nan),)),
        "grades": Case(
            quick(plain, grades, MultiIndexClassifier),
            pd.DataFrame({"a": [0.3, -0.4, 1e4], "b": 0.0, "c": 0.0}),
            ((1, np.nan),),
        ),
    }


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def exported(case, path):
    fewdim.export(case.model, path)
    return path


@needs("gcc")
def test_c_in_gcc(cases, tmp_path):
    for name, case in cases.items():
        source, X = exported(case, tmp_path / f"{name}.c"), case.X
        n_outputs = len(re.findall(r"^//   y\[\d+\]", source.read_text("utf-8"), re.MULTILINE))
        (tmp_path / "main.c").write_text(
            f"""#include <stdio.h>
            void {name}(const double *x, double *y);
            int main(void) {{
                double x[{X.shape[1]}], y[{n_outputs}];
                while (fread(x, sizeof x, 1, stdin)) {{
                    {name}(x, y);
                    fwrite(y, sizeof y, 1, stdout);
                }}
            }}"""
        )
        run("gcc", *STRICT, "-Wextra", "-O2", source, "main.c", "-lm", "-o", name, cwd=tmp_path)
        printed = subprocess.check_output(tmp_path / name, input=X.tobytes())
        case.check(np.frombuffer(printed).reshape(len(X), -1))


@needs("gcc")
def test_a_stem_that_c_does_not_allow_gives_another_name(cases, tmp_path):
    names = {"exp": "model_exp", "time": "model_time", "int": "model_int", "2d": "model_2d"}
    for stem, name in (names | {"Flügel v2": "Flugel_v2", "a(){}": "a____"}).items():
        with pytest.warns(UserWarning, match=f"is called {name},"):
            exported(cases["counts"], tmp_path / f"{stem}.c")
    for stem in "stress", "x", "v0":
        assert f"\nvoid {stem}(" in exported(cases["counts"], tmp_path / f"{stem}.c").read_text()
    run("gcc", *STRICT, "-fsyntax-only", *tmp_path.iterdir())


def test_python_with_numpy_alone(cases, tmp_path):
    for name, case in cases.items():
        path = exported(case, tmp_path / f"{name}.py")
        imports = re.findall(r"^\s*(?:import|from) .*", path.read_text("utf-8"), re.MULTILINE)
        assert [line.strip() for line in imports] == ["import numpy as np"]
        module, X, n = runpy.run_path(path), case.X, len(case.frame)
        assert module["INPUTS"] == [column.name for column in case.columns]
        assert module["predict"](X[:n]).shape == case.model.predict(case.frame).shape
        if "CLASSES" in module:
            labels = [*map(module["CLASSES"].index, module["predict"](X[:n])), np.nan]
            case.check(np.c_[labels, module["predict_proba"](X)])
            with pytest.raises(ValueError, match=r"X\[3\] has a value"):
                module["predict"](X)
        else:
            case.check(module["predict"](X).reshape(len(X), -1))


def test_python_finds_a_frames_columns_by_name_and_refuses_a_wrong_shape(cases, tmp_path):
    model = cases["counts"].model
    predict = runpy.run_path(exported(cases["counts"], tmp_path / "counts.py"))["predict"]
    frame = pd.DataFrame(np.random.default_rng(1).uniform(-1, 1, (1200, 4)), columns=[*"cdba"])
    np.testing.assert_allclose(predict(frame), model.predict(frame[[*"abc"]]), rtol=1e-9)
    with pytest.raises(ValueError, match=r"shape \(n, 3\)"):
        predict(np.ones((3, 1)))


@needs("octave-cli")
def test_matlab_in_octave(cases, tmp_path):
    many = pd.DataFrame(np.random.default_rng(1).uniform(-1, 1, (1001, 3)), columns=[*"abc"])
    cases = cases | {"many": cases["counts"]._replace(frame=many)}
    script = []
    for name, case in cases.items():
        exported(case, tmp_path / f"{name}.m")
        np.savetxt(tmp_path / f"{name}.in", case.X)
        script.append(f"Y = {name}(load('{name}.in')); save -ascii -double {name}.out Y;")
    run("octave-cli", "--norc", "--no-history", "--eval", "\n".join(script), cwd=tmp_path)
    for name, case in cases.items():
        case.check(np.loadtxt(tmp_path / f"{name}.out", ndmin=2))


def test_onnx_in_onnxruntime(cases, tmp_path):
    for name, case in cases.items():
        if not hasattr(case.model, "classes_"):  # whose graph gives labels
            session = onnxruntime.InferenceSession(exported(case, tmp_path / f"{name}.onnx"))
            case.check(session.run(["prediction"], {"X": case.X})[0].reshape(len(case.X), -1))


def exchanged(fmpy, path, X):
    """The outputs of a simulation by model exchange, in which each row of X holds for a second."""
    variables = fmpy.read_model_description(path).modelVariables
    inputs = [v.name for v in variables if v.causality == "input"]
    times = np.arange(len(X) + 1.0).repeat(2)[1:-1]
    signals = np.rec.fromarrays([times, *X.repeat(2, axis=0).T], names=["time", *inputs])
    result = fmpy.simulate_fmu(
        path, fmi_type="ModelExchange", input=signals, stop_time=len(X), output_interval=0.25
    )
    rows = [np.abs(result["time"] - (second + 0.5)).argmin() for second in range(len(X))]
    return [row[1:] for row in result[rows].tolist()]


def stepped(fmpy, folder, X):
    """The outputs of a co-simulation with a step for each row.

    `simulate_fmu` would not do: that of FMPy 0.3.22 leaves discrete inputs at their first values.
    """
    description, Y = fmpy.read_model_description(folder), []
    inputs, outputs = (
        [v.valueReference for v in description.modelVariables if v.causality == causality]
        for causality in ("input", "output")
    )
    fmu = fmpy.instantiate_fmu(folder, description, "CoSimulation")
    fmu.setupExperiment()
    fmu.enterInitializationMode()
    fmu.exitInitializationMode()
    for second, row in enumerate(X):
        fmu.setReal(inputs, row.tolist())
        fmu.doStep(second, 1)
        Y.append(fmu.getReal(outputs))
    fmu.terminate()
    fmu.freeInstance()
    return Y


@needs("gcc")
def test_an_fmu_in_fmpy(cases, tmp_path):
    fmpy, validation = pytest.importorskip("fmpy"), pytest.importorskip("fmpy.validation")
    for name, case in cases.items():
        path = str(exported(case, tmp_path / f"{name}.fmu"))
        assert validation.validate_fmu(path) == []
        case.check(exchanged(fmpy, path, case.X))
        case.check(stepped(fmpy, str(fmpy.extract(path, tmp_path / name)), case.X))


@needs("gcc")
@pytest.mark.parametrize(("compiler", "reason"), [("absent-cc", "not found"), ("false", "failed")])
def test_an_fmu_without_a_binary_compiles_with_the_standards_headers(
    compiler, reason, cases, tmp_path, monkeypatch
):
    fmpy, case = pytest.importorskip("fmpy"), cases["beams"]
    monkeypatch.setenv("CC", compiler)
    with pytest.warns(UserWarning, match=f"no binary, because .*{reason}"):
        path = exported(case, tmp_path / "my beams.fmu")
    folder = Path(fmpy.extract(path, tmp_path / "unpacked"))
    assert fmpy.supported_platforms(str(path)) == ["c-code"]
    headers, binaries = Path(fmpy.__file__).with_name("c-code"), folder / "binaries" / fmpy.platform
    binaries.mkdir(parents=True)
    library, sources = binaries / f"my_beams{fmpy.sharedLibraryExtension}", folder.glob("sources/*")
    run("gcc", *STRICT, "-shared", "-fPIC", f"-I{headers}", *sources, "-lm", "-o", library)
    case.check(stepped(fmpy, str(folder), case.X))


def fill_in(book, cells, path):
    """Enter inputs as a person would. Saving with openpyxl would round the weights."""
    sheet = "xl/worksheets/sheet1.xml"
    with ZipFile(book) as parts, ZipFile(path, "w") as filled:
        root = ElementTree.fromstring(parts.read(sheet))
        for row, value in enumerate(cells, workbook.TOP):
            cell = root.find(f".//*[@r='B{row}']")
            space, cell[:] = cell.tag.removesuffix("c"), []
            cell.set("t", "inlineStr" if isinstance(value, str) else "n")
            if isinstance(value, str):
                text = ElementTree.SubElement(cell, f"{space}is")
                ElementTree.SubElement(text, f"{space}t").text = value
            elif not np.isnan(value):
                ElementTree.SubElement(cell, f"{space}v").text = repr(value)
        for name in parts.namelist():
            filled.writestr(name, ElementTree.tostring(root) if name == sheet else parts.read(name))


def as_typed(case, row):
    """Labels in place of positions. One that has no label stays a number that is no choice."""
    pairs = zip(case.columns, row.tolist(), strict=True)
    return [dict(enumerate(column.labels)).get(x, x) for column, x in pairs]


@needs("soffice")
def test_a_workbook_in_libreoffice(cases, tmp_path):
    for name, case in cases.items():
        book = exported(case, tmp_path / f"{name}.xlsx")
        for at, row in enumerate(case.X):
            fill_in(book, as_typed(case, row), tmp_path / f"{name}-{at}.xlsx")
    fill_in(tmp_path / "sweeps.xlsx", ["0.5 kg"], tmp_path / "a-word.xlsx")
    fill_in(tmp_path / "beams.xlsx", [], tmp_path / "as-opened.xlsx")
    unformatted = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,false,false"
    options = [f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    run("soffice", *options, "--convert-to", unformatted, *tmp_path.glob("*-*.xlsx"), cwd=tmp_path)

    def shown(name, letter):
        """The sheet's warning, and the cells of one column of its table that say anything."""
        with open(tmp_path / f"{name}.csv", encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file))
        cells = [row["ABCDEFG".index(letter)] for row in rows[workbook.TOP - 1 :]]
        return rows[3][0], [cell for cell in cells if cell]

    for name, case in cases.items():
        words = {label: at for at, label in enumerate(getattr(case.model, "classes_", []))}
        words["#N/A"] = np.nan
        rows = [shown(f"{name}-{at}", "G")[1] for at in range(len(case.X))]
        case.check([[float(words.get(cell, cell)) for cell in row] for row in rows])

    assert shown("as-opened", "E") == shown("beams-0", "E") == ("", [])
    assert shown("as-opened", "A")[1][1:] == [LOAD, "time", "y_1", "welded"]
    warning, notes = shown("beams-1", "E")
    assert "outside the range" in warning and notes == ["Outside the range"]
    assert shown("gaps-0", "E") == ("", ["Filled in"] * 2)
    assert shown("beams-3", "E")[1] == ["Choose from the list"]
    assert shown("a-word", "E")[1] == ["Enter a number"]
    assert shown("a-word", "G") == ("There is no prediction for these inputs.", ["#N/A"])


def test_a_workbook_offers_labels_as_text_and_keeps_its_formulas_short(cases, tmp_path):
    book = openpyxl.load_workbook(exported(cases["beams"], tmp_path / "=beams.xlsx"))
    first = book["Model"].data_validations.dataValidation[0]
    assert (str(first.sqref), first.type, first.formula1) == ("B7", "list", "Choices!$A$2:$A$6")
    assert [cell.value for cell in book["Choices"]["A"][1:]] == sorted(ALLOYS)
    for cell in (
        book["Model"]["A1"],
        book["Model"]["A8"],
        book["Model"]["B7"],
        book["Choices"]["A2"],
    ):
        assert (cell.value[0], cell.data_type, cell.number_format) == ("=", "s", "@")
    with ZipFile(exported(cases["large"], tmp_path / "large.xlsx")) as parts:
        formulas = re.findall(b"<f>(.*?)</f>", parts.read("xl/worksheets/sheet2.xml"))
    assert len(formulas) > 3000 and max(map(len, formulas)) < 200


def test_each_format_states_the_ranges_in_the_users_units(tmp_path):
    frame = pd.DataFrame({"load": np.geomspace(30, 7000, 40), "tilt": np.tile([-2.5, 0.75], 20)})
    model = quick(frame, np.log(frame.load) + frame.tilt, log_features=["load"])
    paths = {
        suffix: exported(Case(model, frame), tmp_path / f"m{suffix}") for suffix in SUFFIXES[2:]
    }
    assert runpy.run_path(paths[".py"])["RANGES"] == {"load": (30, 7000), "tilt": (-2.5, 0.75)}
    assert b'{"load": [30.0, 7000.0], "tilt": [-2.5, 0.75]}' in paths[".onnx"].read_bytes()
    assert "X(:, 1)  'load': from 30 to 7000\n" in paths[".m"].read_text()
    sheet = openpyxl.load_workbook(paths[".xlsx"])["Model"]
    assert [[cell.value for cell in row] for row in sheet["C7:D8"]] == [[30, 7000], [-2.5, 0.75]]
    fewdim.export(model, tmp_path / "m.c")
    assert "x[1]  'tilt': from -2.5 to 0.75\n" in (tmp_path / "m.c").read_text()
    fewdim.export(model, tmp_path / "m.fmu")
    with ZipFile(tmp_path / "m.fmu") as parts:
        assert b'<Real min="30.0" max="7000.0"' in parts.read("modelDescription.xml")


@pytest.mark.filterwarnings("ignore:The FMU holds its C source")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_export_replaces_an_export_and_no_other_file(suffix, cases, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "absent-cc")
    path = exported(cases["constant"], tmp_path / f"wing{suffix}")
    first = path.read_bytes()
    cases["counts"].model.save(tmp_path / "model")
    assert main(["export", str(tmp_path / "model"), "-o", str(path)]) == 0
    assert path.read_bytes() != first

    if suffix == ".xlsx":
        cases["counts"].frame.to_excel(path)
    else:
        path.write_text("// my own work\n")
    own = path.read_bytes()
    with pytest.raises(ValueError, match="is not an export, so it is kept"):
        exported(cases["counts"], path)
    assert path.read_bytes() == own


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("my-wing.m", "cannot call a file named 'my-wing'"),
        ("end.m", "already has a meaning"),
        ("exp.m", "already has a meaning"),
        ("wing.csv", r"writes .c, .fmu, .m, .onnx, .py and .xlsx files"),
    ],
)
def test_a_name_that_cannot_work_is_refused(name, reason, cases, tmp_path):
    with pytest.raises(ValueError, match=reason):
        exported(cases["counts"], tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_model_too_large_for_a_workbook_leaves_the_last_one_whole(cases, tmp_path):
    path, fitted = (
        exported(cases["counts"], tmp_path / "m.xlsx"),
        fitted_model(cases["counts"].model),
    )
    before, ones = path.read_bytes(), np.ones(2**20)
    link = Network(np.ones((len(ones), len(fitted.numeric.loadings))), ones, ones, 0)
    huge = replace(fitted, numeric=replace(fitted.numeric, link=link))
    with pytest.raises(ValueError, match="a column of a workbook holds 1,048,575"):
        fewdim.export(with_fitted(MultiIndexRegressor(), huge), path)
    assert [*tmp_path.iterdir()] == [path] and path.read_bytes() == before
