"""What loads at start-up. The layers themselves are import-linter's, in pyproject.toml."""

import subprocess
import sys
from pathlib import Path

import fewdim

AT_THE_SIDE = ("torch", "fewdim.torch", "fewdim._poster")


def test_the_core_starts_without_pytorch_or_the_poster():
    source = Path(fewdim.__file__).parents[1]
    modules = [
        ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
        for path in (source / "fewdim").rglob("*.py")
    ]
    core = [name for name in modules if not name.startswith(AT_THE_SIDE)]
    assert "fewdim._solvers.devices" in core
    code = f"import sys, {', '.join(core)}; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert set(AT_THE_SIDE) & set(run.stdout.split()) == set()


def test_a_small_regression_from_the_command_loads_only_what_it_needs():
    table = Path(__file__).parents[1] / "examples" / "wing_weight.csv"
    code = "import sys, fewdim._cli.main as m; assert not m.main(); print(*sys.modules)"
    arguments = ["fit", table, "--target", "weight", "--effort", "quick"]
    run = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    loaded = set(run.stdout.splitlines()[-1].split())
    assert "sklearn.base" in loaded
    assert not loaded & {"jinja2", "matplotlib", "openpyxl", "sklearn.linear_model"}


def test_a_public_module_needs_no_import_of_its_own():
    code = "import fewdim; fewdim.theory"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
