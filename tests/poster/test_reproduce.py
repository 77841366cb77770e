import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose

from fewdim import ActiveSubspace, Network
from fewdim._cli.main import main
from fewdim._poster import exact, experiment, figures
from fewdim._poster.samples import draw_sample
from fewdim._poster.table import measure


@pytest.fixture
def small(monkeypatch):
    """One setting, one depth in figure 1, and one core."""
    monkeypatch.setattr(experiment, "SETTINGS", [(1, 64)])
    monkeypatch.setattr(figures, "DEPTHS", [2])
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def test_fast_run_writes_the_table_and_figures_without_pytorch(
    small, tmp_path, capsys, monkeypatch
):
    for name in ("fewdim.torch", "fewdim._poster.exact"):  # the only ways to PyTorch
        monkeypatch.setitem(sys.modules, name, None)
    assert main(["reproduce", "-o", str(tmp_path / "new")]) == 0
    table = pd.read_csv(tmp_path / "new" / "table.csv", index_col="model")
    assert list(table.index) == ["L=2", "L=4", "defaults"]
    assert_allclose(table.published_test_mse, [0.124, 8.86e-4, np.nan])
    assert table.test_mse["L=4"] < table.test_mse["L=2"] / 10
    assert table.test_mse["defaults"] < table.test_mse["L=2"] / 10
    assert table.distance["L=4"] < 0.01
    assert f"{table.test_mse['L=2']:.2e} (1.24e-01)" in capsys.readouterr().out
    for number in (1, 2, 3):
        assert imread(tmp_path / "new" / f"figure{number}.png").std() > 0.05


def test_exact_run_shows_progress_and_leaves_checkpoints(small, tmp_path, capsys, monkeypatch):
    short = partial(exact.Recipe, width=20, phases=((20, 1e-2, 1e-3),))
    monkeypatch.setattr(exact, "Recipe", short)
    monkeypatch.setattr(experiment, "fit_defaults", lambda sample: sample.teacher)
    assert main(["reproduce", "--exact", "-o", str(tmp_path)]) == 0
    assert "r=1, n=64, L=4: 50%" in capsys.readouterr().err
    sample, epochs = draw_sample(1, 64), []
    checkpoint = tmp_path / "checkpoints" / "r1_n64_L4.pt"
    network = exact.train(sample.X_train, sample.y_train, 4, short(), checkpoint, epochs.append)
    assert epochs == [20]
    table = pd.read_csv(tmp_path / "table.csv", index_col="model")
    assert table.test_mse["L=4"] == pytest.approx(measure(network, sample, 4).scores.test_mse)


# A None in sys.modules would not do, since scipy takes any entry there for PyTorch.
WITHOUT_PYTORCH = """
import sys

class Absent:
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name=name)

sys.meta_path.insert(0, Absent)
from fewdim._cli.main import main
sys.exit(main())
"""


def test_exact_run_without_pytorch_says_what_to_install(tmp_path):
    command = [
        sys.executable,
        "-c",
        WITHOUT_PYTORCH,
        "reproduce",
        "--exact",
        "-o",
        tmp_path / "new",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and 'pip install "fewdim[torch]"' in line
    assert not (tmp_path / "new").exists()


def test_file_in_the_folders_place_is_refused_before_any_work(tmp_path, capsys):
    (tmp_path / "taken").touch()
    assert main(["reproduce", "-o", str(tmp_path / "taken")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "taken" in line


def test_figure_1_fits_pass_through_the_points_and_lose_a_direction():
    X, y = figures.few_points()
    ratios = []
    for network in figures.interpolants(X, y).values():
        assert_allclose(network.predict(X), y, atol=0.01)
        first, second = ActiveSubspace.from_network(network, X).singular_values
        ratios.append(second / first)
    assert ratios[0] > 0.2 and ratios[-1] < 0.01


def test_figure_2_labels_are_the_falling_mixed_variations():
    cones, X = figures.cones(), np.random.default_rng(0).normal(size=(20_000, 2))
    labels = [float(axes.get_title().split()[-1]) for axes in figures.variation_figure(cones).axes]
    sampled = [ActiveSubspace.from_network(cone, X).mixed_variation(2 / 3) for cone in cones]
    assert_allclose(labels, sampled, atol=0.02)
    assert len(labels) == 4 and (np.diff(labels) < -0.1).all()


def test_figure_3_puts_each_spectrum_under_its_depth():
    sample = draw_sample(2, 64)
    full = Network(np.eye(20), np.zeros(20), np.ones(20), 0)
    rows = [
        measure(full, sample, 2),
        measure(sample.teacher, sample, 4),
        measure(full, sample, None),
    ]
    (left,), (right,) = (axes.lines for axes in figures.spectra_figure(rows).axes)
    assert_allclose(left.get_ydata(), rows[0].subspace.singular_values)
    assert (right.get_ydata() > figures.FLOOR).sum() == 2
