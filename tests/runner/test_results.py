import io
import json
import math
import pickle

import pandas as pd
import pytest

from fewdim._data.columns.roles import other_points
from fewdim._runner.results import ResultReader

SPICE = """
Circuit: * inverter
Doing analysis at TEMP = 27.000000 and TNOM = 27.000000
No. of Data Rows : 401
v(out) = 1.650000e+00
peak                =  3.300000e+00 at=  2.000000e-09
delay               =  1.200000e-10 targ=  1.120000e-09 trig=  1.000000e-09
 meas ac corner when vdb(out)=3 failed!
ngspice-39 done
"""
XFOIL_LOG = """
   1   rms: 0.1E+00   max: 0.5E+00   D at   47  2
       a =  5.000      CL =  0.9000
      Cm = -0.0600     CD =  0.00900   =>   CDf =  0.00500    CDp =  0.00400
   2   rms: 0.1E-04   max: 0.5E-04   D at   47  2
       a =  5.000      CL =  0.8094
      Cm = -0.0549     CD =  0.00781   =>   CDf =  0.00474    CDp =  0.00307
"""
XFOIL_POLAR = """
       XFOIL         Version 6.99

 Calculated polar for: NACA 2412

 1 1 Reynolds number fixed          Mach number fixed

 xtrf =   1.000 (top)        1.000 (bottom)
 Mach =   0.000     Re =     1.000 e 6     Ncrit =   9.000

   alpha    CL        CD       CDp       CM     Top_Xtr  Bot_Xtr
  ------ -------- --------- --------- -------- -------- --------
"""
POLAR_ROW = "   5.000   0.8094   0.00781   0.00307  -0.0549   0.3164   1.0000\n"
FOAM_COEFFICIENTS = """# Force coefficients
# dragDir     : (1 0 0)
# magUInf     : 20
#
# Time        \tCd            \tCl
"""


def read(content, outputs=("y",), file=None, inputs=(), **patterns):
    reader = pickle.loads(pickle.dumps(ResultReader(outputs, file, patterns, inputs)))
    return reader.parse(content.encode() if isinstance(content, str) else content)


def values(*arguments, **options):
    outcome = read(*arguments, **options)
    assert not outcome.fault
    return outcome.values


def fault(*arguments, **options):
    outcome = read(*arguments, **options)
    assert outcome.fault and math.isnan(outcome.values.get("y", math.nan))
    return outcome.fault


@pytest.mark.parametrize("file", [None, "out.txt"])
@pytest.mark.parametrize(
    ("text", "y"),
    [
        ("y = 1.5D+03", 1500),
        (" Y =  -.15d-2 mm\r\n", -0.0015),
        ("y=0.1234-101\n", 0.1234e-101),
        ("y = 1.5e+3", 1500),
        ("y = 12.5mm, at the tip", 12.5),
        ("y = 3dB", 3),
        ("y = 300K", 300),
        ("y = 3 e", 3),
        ("y = 2.5.\n", 2.5),
        ("y = 2,5\n", 2.5),
        ("y [mm] = 4\n", 4),
        ("y ........ = 4\n", 4),
        ("y =\n\n    4.5000\n\n", 4.5),
        ("&RESULTS\n X=  1.0    ,\n Y=  2.50000000    ,\n /\n", 2.5),
        ("x=1,y=2,z=3\n", 2),
        ("x = 1 y = 2\n", 2),
        ("[12:00:01] INFO: y = 2\n", 2),
        ("\x1b[32my\x1b[0m = 2\n", 2),
        ("y = 9\ry = 8\ry = 2\nDone.\n", 2),
        ("y = 2\nmax y = 7\ndy = 7\ny2 = 7\n* y = 7\ny == 7\ny >= 7\n", 2),
        ("=====\n y = 2\n=====\n 7\n", 2),
        ('y = 7\n{"y": 2}\n', 2),
        ('starting\n{\n  "a": {\n    "b": 1\n  },\n  "y": 2\n}\n', 2),
        ('{"y": 7}\n{"y": 2}\n', 2),
        ("x,y\n1,2\n", 2),
        ("x;y (mm)\n1;2,5\n", 2.5),
        ("y\n2\n", 2),
        ("  X   Y\n 1.0D+00  2.0D+00\n", 2),
        ("name,value,unit\nx,1,m\ny,2,mm\n", 2),
        ("x 1\ny 2\n", 2),
    ],
)
def test_an_output_is_read_as_it_was_written(text, y, file):
    assert values(text, file=file)["y"] == y


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
def test_a_log_may_have_any_usual_encoding(encoding):
    assert values("Lauf bei 20 °C\r\nLänge = 2 µm\r\n".encode(encoding), ["Länge"]) == {"Länge": 2}


@pytest.mark.parametrize("file", [None, "out.txt"])
@pytest.mark.parametrize(
    "last",
    [
        "y = NaN",
        "y = -Infinity",
        "y = ********",
        "y = 1.#INF00",
        "y= failed",
        "y =",
        "y = 1.5D+",
        "y = 1.5E\n",
        "y = 1.5E+0",
        "y = 1.2.3",
        "y = 1,234",
        "y = 1.0e+00,2.0e-01",
        "y = 12:30",
        "y = 2*w",
        "y = 4.7k",
        "y = 10meg",
        '{"y": 1.5',
    ],
)
def test_a_last_value_that_is_no_number_is_not_replaced_by_an_earlier_one(last, file):
    assert fault(f"y = 1\n{last}", file=file)


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"y": 1.5, "z": [1, ',
        '{\n"y": 1.5,\n"steps": [\n{"y": 7}',
        "x,y\n",
        "x,y,z\n1,2,3\n4,5",
        "x,y\n1,2.5E+01\n2,2.5E+0",
        b"\0\1\2\xff" * 9,
    ],
)
def test_a_file_that_was_cut_short_is_no_result(text):
    assert fault(text, file="out")


@pytest.mark.parametrize("text", ["y is 4", "Computing y\nstep 5", '{"y": 4}\nit broke', "4"])
def test_prose_is_no_result(text):
    assert "is not a JSON object" in fault(text)


def test_spice_measurements_are_read_and_a_missing_one_is_named():
    found = {"v(out)": 1.65, "peak": 3.3, "Delay": 1.2e-10}
    assert values(SPICE, ["Delay", "v(out)"]) == found
    outcome = read(SPICE, ["peak", "corner", "delay2"])
    assert "no 'corner' and 'delay2'" in outcome.fault and not outcome.is_misnamed
    assert outcome.values["peak"] == 3.3


def test_xfoil_is_read_from_its_log_or_its_polar():
    for text, file in ((XFOIL_LOG, None), (XFOIL_POLAR + POLAR_ROW, "polar")):
        found = values(text, ["CL", "CD"], file)
        assert (found["CL"], found["CD"]) == (0.8094, 0.00781)
    assert "no 'CL'" in fault(XFOIL_POLAR, ["CL"], "polar")


def test_a_history_gives_its_last_row():
    rows = "".join(f"{t}\t{1 / t:e}\t0.5\n" for t in range(1, 2001))
    assert values(FOAM_COEFFICIENTS + rows, ["Cd"], "c.dat") == {
        "Time": 2000,
        "Cd": 5e-4,
        "Cl": 0.5,
    }


def test_a_short_table_also_gives_curves():
    found = values("t,u\n0,5\n1,6\n", ["u_0"], "out.csv")
    assert found == {"t": 1, "u": 6, "t_0": 0, "t_1": 1, "u_0": 5, "u_1": 6}


def test_a_workbook_is_a_table():
    pd.DataFrame({"y": [2.5], "z": [1]}).to_excel(book := io.BytesIO(), index=False)
    assert values(book.getvalue(), file="out.xlsx") == {"y": 2.5, "z": 1}


def test_a_long_log_gives_only_what_is_asked_for():
    log = "".join(f"Time = {t}\nnode{t} = 1\n  max(p) = {t} at (0 1 2)\n" for t in range(500))
    assert values(log + "End\n", ["max(p)"]) == {"max(p)": 499}
    assert values(log + "End\n", ["max(p)"], "log") == {"max(p)": 499}
    assert "'status'" in fault("status = diverged\n" + log + "y = 1\n")


def test_a_file_of_nothing_but_values_gives_them_all():
    listing = {f"u{n}": n for n in range(100)}
    assert values("".join(f"{k} = {v}\n" for k, v in listing.items()), ["u7"], "out") == listing


def test_an_echo_of_an_input_is_neither_a_column_nor_an_output():
    assert values("w = 1e-6\nL (um) = 2\ny = 3\n", inputs=["W", "L"]) == {"y": 3}
    assert "no 'T'" in fault("t = 3\n", ["T"], inputs=["t"])
    assert values("t = 3\nT = 4\n", ["T"], inputs=["t"]) == {"T": 4}


def test_lists_and_nested_numbers_get_columns_that_make_a_curve():
    result = {"y": 1, "u": [4, 5, 6], "stress": {"max": 5, "at": [[7]]}, "notes": ["a"], "z": None}
    found = values(json.dumps(result | {"mesh": [0] * 9999}), ["y", "stress.max"])
    assert found == {"y": 1, "u_0": 4, "u_1": 5, "u_2": 6, "stress.max": 5, "stress.at_0_0": 7}
    names = sorted(found)
    others = other_points(names, [names.index("u_0")], list(range(len(names))))
    assert [names[at] for at in others] == ["u_0", "u_1", "u_2"]
    assert values("force = (1 2 3)\n", ["force_1"]) == {"force_0": 1, "force_1": 2, "force_2": 3}
    assert "must be a number" in fault('{"y": [1, 2]}')


@pytest.mark.parametrize(
    "text",
    [
        '{"y": 0, "status": "failed"}',
        '{"y": 0, "Status": "NOT_CONVERGED"}',
        '{"y": 0, "success": false}',
        '{"y": 0, "solver": {"converged": false}}',
        '{"y": 0, "error": "no licence"}',
        '{"y": 0, "error": true}',
        "y = 0\nstatus = solver error\n",
        " Y = 0.0,\n CONVERGED = F,\n",
        "y,status\n0,failed\n",
    ],
)
def test_a_result_that_reports_its_own_failure_has_failed(text):
    assert fault(text).startswith("It gave")


@pytest.mark.parametrize(
    "said",
    [
        {"status": "ok", "error": None, "success": True, "failed": False},
        {"status": "finished with no errors", "error": ""},
        {"status": 0, "error": 0.03, "mode": "fatigue failure"},
        {"error": "none", "steps": [{"converged": False}, {"converged": True}]},
    ],
)
def test_other_remarks_are_no_failure(said):
    assert values(json.dumps({"y": 1, **said}))["y"] == 1


def test_the_last_match_of_a_pattern_counts():
    log = "Cd : 0.9\r\nCd : 4.1D-01 (total)\r\ny = 7\r\nu: 1 2\r\n"
    assert values(log, y=r"^Cd : (\S+)")["y"] == 0.41
    assert values(log, y=r"Cd : ([\d.]+)")["y"] == 0.41
    assert values(log, y=r"Cd :(.*)$", u="u:(.*)") == {"y": 0.41, "u_0": 1, "u_1": 2}
    assert values(" 1.50000E+00-2.50000E+00\n", y=r"^.{12}(.{12})")["y"] == -2.5
    assert "Nothing matches the pattern of 'y'" in fault(log, y=r"Cl : (\S+)")


def test_a_pattern_can_tell_a_failure():
    patterns = {"status": "VISCAL: +(.*)"}
    assert values(XFOIL_LOG, ["CL"], **patterns)["CL"] == 0.8094
    failed = XFOIL_LOG + " VISCAL:  Convergence failed\n"
    assert "'Convergence failed'" in fault(failed, ["CL"], **patterns)


@pytest.mark.parametrize("pattern", [r"y = \S+", r"(y) = (\S+)", "y = ([0-9"])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match="The pattern of 'y'"):
        ResultReader(["y"], None, {"y": pattern})
