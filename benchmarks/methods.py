"""fewdim and its peers behind one call. A method sees the training rows and nothing else.

Each takes (X, y, seed) and returns a `Fit`. None is told the true rank.
"""

import contextlib
import importlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from itertools import count, product

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

from fewdim import MultiIndexRegressor

VALIDATION_SHARE = 0.2  # as in five-fold cross-validation
LENGTH_SCALES = (0.1, 1e3)  # in standard deviations: the top switches an input off
NOISE_START, NOISE_RANGE = 1e-2, (1e-8, 1.0)  # from a simulator's rounding to all noise
RIDGES = np.logspace(-6, 4, 41)  # from least squares to nearly the mean
MLP_DECAYS = (0.01, 0.1, 1.0)  # from nearly interpolating to nearly linear
MLP_ITERATIONS = 500  # the default of 200 stops L-BFGS early
LEAF_SIZES = (2, 5, 20)  # the default of 20 leaves a small table hardly a split
XRFM_EXPONENTS = (1.0, 1.4)  # its default Laplace kernel, and a smoother one
XRFM_RIDGES = (1e-5, 1e-3, 1e-1)  # either side of its default
XRFM_BANDWIDTH, XRFM_ITERATIONS = 10.0, 5  # its defaults
PURSUIT_TERMS = (1, 2, 3, 4)  # one more than the highest planted rank
# Hyperbolic norm and degree: from every product of a low degree to high powers of single inputs.
CHAOS_BASES = ((1.0, 2), (1.0, 3), (1.0, 4), (0.75, 6), (0.75, 12), (0.5, 8))
CHAOS_TERMS = 1000  # the most in a basis, since least-angle regression slows with more
SIR_SLICES, SAVE_SLICES = 10, 5  # the usual counts: SAVE needs a covariance from each slice
SLOPE_STEP = 0.01  # in standard deviations: well above xrfm's float32 rounding

# Imported before any clock starts, and only by the methods that need them.
LIBRARIES = ("torch", "xrfm", "skpp", "openturns", "statsmodels.regression.dimred")


@dataclass
class Fit:
    """`predict` takes raw rows. `directions()` gives columns in raw units, strongest first."""

    predict: Callable | None = None
    directions: Callable | None = None
    rank: int | None = None
    interval: Callable | None = None  #: the ends of 90% prediction intervals for raw rows


def prepare():
    """Import the peers, and keep each to one thread. One that is missing fails when it runs."""
    for name in LIBRARIES:
        with contextlib.suppress(ImportError):
            library = importlib.import_module(name)
            if name == "torch":
                library.set_num_threads(1)
            if name == "openturns":
                library.TBB.SetThreadsNumber(1)


def fewdim(X, y, seed, **settings):
    """Directions in the logarithms of inputs cannot be compared with a planted subspace."""
    model = MultiIndexRegressor(random_state=seed, **settings).fit(X, y)
    are_plain = set(model.logarithms_) <= {"y"}
    directions = (lambda: model.components_.T) if are_plain else None
    return Fit(model.predict, directions, model.rank_, model.predict_interval)


def standardised(learn, *, smooth=True):
    """The method that calls `learn(Z, t, seed)` on standardised data for a prediction function.

    A smooth one's directions are the active subspace of that function over the training rows.
    """

    @wraps(learn)
    def method(X, y, seed):
        scaler, middle, spread = StandardScaler().fit(X), y.mean(), y.std()
        Z = scaler.transform(X)
        function = learn(Z, (y - middle) / spread, seed)

        def directions():
            steps = SLOPE_STEP * np.eye(Z.shape[1])
            slopes = np.array([function(Z + step) - function(Z - step) for step in steps])
            return np.linalg.svd(slopes, full_matrices=False)[0] / scaler.scale_[:, None]

        return Fit(
            lambda rows: middle + spread * function(scaler.transform(rows)),
            directions if smooth else None,
        )

    return method


def validated(candidates, Z, t, seed):
    """The candidate that does best on a validation split, fitted again on all the rows."""
    Z_fit, Z_held, t_fit, t_held = train_test_split(
        Z, t, test_size=VALIDATION_SHARE, random_state=seed
    )
    errors = [np.square(m.fit(Z_fit, t_fit).predict(Z_held) - t_held).mean() for m in candidates]
    return candidates[np.nanargmin(errors)].fit(Z, t).predict


def gaussian_process(Z, t, seed):
    """Matérn 5/2 with one length scale an input, and noise, by marginal likelihood."""
    d = Z.shape[1]
    # Rows lie about sqrt(2 d) apart, so at this start every pair is well correlated.
    shape = Matern(np.full(d, 2 * np.sqrt(d)), LENGTH_SCALES, nu=2.5)
    kernel = ConstantKernel() * shape + WhiteKernel(NOISE_START, NOISE_RANGE)
    return GaussianProcessRegressor(kernel, random_state=seed).fit(Z, t).predict


def ridge(Z, t, seed):
    """The penalty is chosen by leave-one-out."""
    return RidgeCV(RIDGES).fit(Z, t).predict


def mlp(Z, t, seed):
    """L-BFGS, which scikit-learn advises for small tables."""
    make = partial(MLPRegressor, solver="lbfgs", max_iter=MLP_ITERATIONS, random_state=seed)
    return validated([make(alpha=alpha) for alpha in MLP_DECAYS], Z, t, seed)


def boosting(Z, t, seed):
    make = partial(HistGradientBoostingRegressor, random_state=seed)
    return validated([make(min_samples_leaf=size) for size in LEAF_SIZES], Z, t, seed)


def pursuit(Z, t, seed):
    """Cubic terms, their number chosen by validation: a rank-r link may need more than r."""
    from skpp import ProjectionPursuitRegressor

    make = partial(ProjectionPursuitRegressor, random_state=seed)
    return validated([make(r=terms) for terms in PURSUIT_TERMS], Z, t, seed)


@dataclass
class Chaos:
    """OpenTURNS's sparse polynomial chaos: least-angle regression on Legendre polynomials.

    The corrected leave-one-out error chooses among the terms of one hyperbolic basis.
    """

    norm: float
    degree: int

    def fit(self, Z, t):
        import openturns as ot

        self.varies = np.ptp(Z, axis=0) > 0
        rows, d = Z[:, self.varies], int(self.varies.sum())
        box = ot.JointDistribution([ot.Uniform(column.min(), column.max()) for column in rows.T])
        order = ot.HyperbolicAnisotropicEnumerateFunction(d, self.norm)
        basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * d, order)
        terms = next(k for k in count() if k == CHAOS_TERMS or sum(order(k)) > self.degree)
        selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
        strategies = ot.FixedStrategy(basis, terms), ot.LeastSquaresStrategy(selection)
        algorithm = ot.FunctionalChaosAlgorithm(rows, t[:, None], box, *strategies)
        algorithm.run()
        self.polynomial = algorithm.getResult().getMetaModel()
        return self

    def predict(self, Z):
        return np.ravel(self.polynomial(Z[:, self.varies]))


def chaos(Z, t, seed):
    """The basis is chosen by validation, since leave-one-out after selection favours large ones."""
    return validated([Chaos(*basis) for basis in CHAOS_BASES], Z, t, seed)


def xrfm(Z, t, seed):
    """A small grid, not its authors' full tuning. It keeps its validation rows to stop by."""
    from xrfm import xRFM

    Z_fit, Z_held, t_fit, t_held = train_test_split(
        np.float32(Z), np.float32(t)[:, None], test_size=VALIDATION_SHARE, random_state=seed
    )

    def fitted(exponent, diagonal, ridge):
        kernel = {"kernel": "l2", "bandwidth": XRFM_BANDWIDTH, "bandwidth_mode": "constant"}
        settings = {
            "model": {**kernel, "exponent": exponent, "diag": diagonal},
            "fit": {"reg": ridge, "iters": XRFM_ITERATIONS, "return_best_params": True},
        }
        model = xRFM(settings, device="cpu", tuning_metric="mse", random_state=seed, verbose=False)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            model.fit(Z_fit, t_fit, Z_held, t_held)
        return lambda rows: np.ravel(model.predict(np.float32(rows))).astype(float)

    functions = [
        fitted(*setting) for setting in product(XRFM_EXPONENTS, (False, True), XRFM_RIDGES)
    ]
    return functions[np.nanargmin([np.square(f(Z_held) - t_held[:, 0]).mean() for f in functions])]


def sliced(name, slices, X, y, seed):
    from statsmodels.regression import dimred

    result = getattr(dimred, name)(y, X).fit(slice_n=max(2, len(X) // slices))
    return Fit(directions=lambda: np.asarray(result.params))


BASELINE = "Gaussian process"
OURS = {
    "fewdim": fewdim,
    "fewdim quick": partial(fewdim, effort="quick"),
    "fewdim --log none": partial(fewdim, log_features=None, log_target=False),
}
PREDICTORS = {
    **OURS,
    BASELINE: standardised(gaussian_process),
    "ridge": standardised(ridge),
    "MLP": standardised(mlp),
    "boosting": standardised(boosting, smooth=False),
    "xrfm": standardised(xrfm),
    "projection pursuit": standardised(pursuit),
    "polynomial chaos": standardised(chaos),
}
SUBSPACE_ONLY = {
    "SIR": partial(sliced, "SlicedInverseReg", SIR_SLICES),
    "SAVE": partial(sliced, "SlicedAverageVarianceEstimation", SAVE_SLICES),
}
