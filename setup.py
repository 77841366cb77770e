"""Builds the compiled solver. If that fails, as without a C compiler, the install goes on."""

import sys
from pathlib import Path

from setuptools import Extension, setup

FOLDER = Path("src/fewdim/_solvers/native")
# Without the last two, a loop with a square root or a comparison is not vectorised.
FLAGS = [] if sys.platform == "win32" else ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math"]

solver = Extension(
    "fewdim._solvers.native._native",
    [(FOLDER / "_native.pyx").as_posix()],
    depends=[path.as_posix() for path in sorted(FOLDER.glob("*.pxi"))],
    extra_compile_args=FLAGS,
    optional=True,
)
setup(ext_modules=[solver])
