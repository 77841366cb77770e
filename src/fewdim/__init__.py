"""Find the few directions that an output depends on, and a predictor on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewdim._design.suggestions.suggest import suggest
    from fewdim._estimators.classifier import MultiIndexClassifier
    from fewdim._estimators.load import load
    from fewdim._estimators.regressor import MultiIndexRegressor
    from fewdim._export.formats import export
    from fewdim._math.cost import representation_cost
    from fewdim._math.network import Network
    from fewdim._math.subspace import ActiveSubspace, principal_angles, subspace_distance
    from fewdim._model.finding import DataWarning
    from fewdim._questions.bootstrap import bootstrap
    from fewdim._questions.calibration.calibrate import calibrate
    from fewdim._questions.propagation import propagate
    from fewdim._questions.reliability import reliability
    from fewdim._questions.sensitivity import sensitivity
    from fewdim._report.report import report
    from fewdim._space.space import Space
    from fewdim._study import Study

__all__ = [
    "ActiveSubspace",
    "DataWarning",
    "MultiIndexClassifier",
    "MultiIndexRegressor",
    "Network",
    "Space",
    "Study",
    "bootstrap",
    "calibrate",
    "export",
    "load",
    "principal_angles",
    "propagate",
    "reliability",
    "report",
    "representation_cost",
    "sensitivity",
    "subspace_distance",
    "suggest",
]

# Names load on first use, so that `fewdim --help` and worker processes start without scikit-learn.
_HOMES = {
    "ActiveSubspace": "_math.subspace",
    "DataWarning": "_model.finding",
    "MultiIndexClassifier": "_estimators.classifier",
    "MultiIndexRegressor": "_estimators.regressor",
    "Network": "_math.network",
    "Space": "_space.space",
    "Study": "_study",
    "bootstrap": "_questions.bootstrap",
    "calibrate": "_questions.calibration.calibrate",
    "export": "_export.formats",
    "load": "_estimators.load",
    "principal_angles": "_math.subspace",
    "propagate": "_questions.propagation",
    "reliability": "_questions.reliability",
    "report": "_report.report",
    "representation_cost": "_math.cost",
    "sensitivity": "_questions.sensitivity",
    "subspace_distance": "_math.subspace",
    "suggest": "_design.suggestions.suggest",
}
_MODULES = ("datasets", "optuna", "plot", "theory", "torch")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"fewdim.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fewdim' has no attribute {name!r}")
    return getattr(import_module(f"fewdim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
