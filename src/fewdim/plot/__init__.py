"""Pictures of a fitted model, in the style of scikit-learn's Display classes.

``from_estimator`` computes and draws; the constructor takes computed values, and ``plot`` draws
them again. Both take `ax`. A display keeps its ``ax_``, its ``figure_`` and its artists. Names
are drawn as they are spelled, never as mathematics.
"""

from fewdim.plot._front import FrontDisplay
from fewdim.plot._inputs import ImportancesDisplay, LoadingsDisplay, SensitivityDisplay
from fewdim.plot._predictions import PredictionDisplay
from fewdim.plot._progress import ProgressDisplay
from fewdim.plot._ranks import RankScoresDisplay, SingularValuesDisplay
from fewdim.plot._summary import SummaryDisplay

__all__ = [
    "FrontDisplay",
    "ImportancesDisplay",
    "LoadingsDisplay",
    "PredictionDisplay",
    "ProgressDisplay",
    "RankScoresDisplay",
    "SensitivityDisplay",
    "SingularValuesDisplay",
    "SummaryDisplay",
]
