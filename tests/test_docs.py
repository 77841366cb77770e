"""The code in the README, the tutorial and the guides runs as it is written, from top to bottom."""

import os
import re
import shlex
import shutil
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import pytest
from joblib import parallel_config
from matplotlib import pyplot

from fewdim._cli.main import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# What a reader would take for the start of a step, however it is indented, fenced or labelled.
LOOKS_LIKE = {
    "python": re.compile(r"^[ \t>]*(?:```|~~~)+ *\{?\.?py", re.MULTILINE | re.IGNORECASE),
    "sh": re.compile(r"^[ \t>$]*fewdim \w+ (?:-|\S+\.\w|\\$)", re.MULTILINE),
}


def steps(text):
    """Each `python` block, and each `fewdim` command of the `sh` blocks, with its language."""
    for language, code in BLOCK.findall(text):
        if language == "python":
            yield language, code
        else:
            lines = code.replace("\\\n", " ").splitlines()
            yield from ((language, line) for line in lines if line.startswith("fewdim "))


def all_steps(text):
    """The steps of a page, which must have some, and none that `steps` passes over."""
    found = list(steps(text))
    assert found, "the page has no code to run"
    for language, pattern in LOOKS_LIKE.items():
        n_found, n_shown = sum(kind == language for kind, _ in found), len(pattern.findall(text))
        assert n_found >= n_shown, f"the page shows {n_shown} {language} steps, not {n_found}"
    return found


def run_command(line):
    """The exit status of a command, which may end in `> FILE`."""
    words = shlex.split(line, comments=True)[1:]
    with ExitStack() as stack:
        if ">" in words:
            *words, _, path = words
            file = stack.enter_context(open(path, "w", encoding="utf-8"))
            stack.enter_context(redirect_stdout(file))
        return main(words)


def test_the_steps_of_a_page_are_found_in_order():
    page = (
        "```sh\npip install x\nfewdim fit \\\nt\n```\n\n```\nfewdim no\n```\n\n```python\na\n```\n"
    )
    assert list(steps(page)) == [("sh", "fewdim fit  t"), ("python", "a\n")]


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("fewdim finds directions.\n", "no code"),
        ("```sh\npip install fewdim\n```\n", "no code"),
        ("```python\na\n```\n```py\nb\n```\n", "2 python steps"),
        ("```python\na\n```\n- item\n  ```python\n  b\n  ```\n", "2 python steps"),
        ("```python\na\n```\n```bash\nfewdim fit t.csv\n```\n", "1 sh steps"),
        ("```sh\nfewdim fit t.csv\n$ fewdim reproduce -o out\n```\n", "2 sh steps"),
    ],
)
def test_a_page_whose_code_would_not_run_is_noticed(page, message):
    with pytest.raises(AssertionError, match=message):
        all_steps(page)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/tutorial.md",
        "docs/fit.md",
        "docs/guide.md",
        "docs/curves.md",
        "docs/uncertainty.md",
        "docs/questions.md",
        "docs/statistics.md",
        "docs/command-line.md",
        "docs/report.md",
        "docs/export.md",
        "docs/study.md",
        "docs/robust-design.md",
        "docs/cheap-runs.md",
        "docs/trade-offs.md",
        "docs/spaces.md",
        "docs/dependent-inputs.md",
        "docs/optuna.md",
        "docs/learning.md",
        "docs/suggest.md",
        "docs/poster.md",
        "docs/torch.md",
    ],
)
@pytest.mark.filterwarnings("ignore::fewdim.DataWarning", "ignore:No direction")
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    if page == "docs/torch.md":
        pytest.importorskip("torch")
    if page == "docs/tutorial.md" and not shutil.which("ngspice"):
        pytest.skip("needs ngspice")
    found = all_steps((ROOT / page).read_text(encoding="utf-8"))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # for `python`
    names = {"__name__": "__main__"}
    with parallel_config(backend="sequential"):  # the tests run side by side
        for language, code in found:
            if language == "python":
                exec(compile(code, page, "exec"), names)
            else:
                assert run_command(code) == 0, code
    pyplot.close("all")
