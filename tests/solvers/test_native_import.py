"""A compiled solver that cannot be loaded leaves the numpy version in charge."""

import runpy
import sys
from types import ModuleType

import pytest

from fewdim._solvers import native


@pytest.mark.parametrize("error", [ImportError, TypeError, ValueError])
def test_a_solver_that_does_not_suit_scipy_is_missing(monkeypatch, error):
    def refuse(name):
        if name == "_native":
            raise error("C function scipy.linalg.cython_blas.dgemm has wrong signature")
        raise AttributeError(name)

    package = ModuleType(native.__name__)
    package.__getattr__ = refuse
    monkeypatch.setitem(sys.modules, native.__name__, package)
    loaded = runpy.run_path(native.__file__)
    assert loaded["solver"] is None
