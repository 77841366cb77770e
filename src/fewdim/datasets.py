"""Functions with known answers, to try fewdim on: planted teachers and engineering simulators.

>>> problem = wing_weight()
>>> X, y = problem.sample(100, random_state=0)
>>> X.shape, problem.bounds.shape, problem.input_names[0]
((100, 10), (10, 2), 'wing_area')
"""

import csv
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, checked_integer, finite_array
from fewdim._math.network import Network

__all__ = ["Problem", "borehole", "piston", "planted", "wing_weight"]

# Enough kinks for a planted teacher to bend along each of its directions.
_UNITS_PER_DIRECTION = 6


@dataclass(frozen=True, eq=False)
class Problem:
    """A function on a box. Call it on rows of shape (n, d) for its n true values.

    Attributes
    ----------
    input_names : tuple of d strings
    output_name : str
    bounds : array of shape (d, 2)
        Each input's lower and upper limit.
    basis : array of shape (d, rank), or None
        Orthonormal columns that span the true active subspace. A simulator has none.
    """

    input_names: tuple[str, ...]
    output_name: str
    bounds: Array = field(repr=False)
    basis: Array | None = field(repr=False)
    _function: Callable[[Array], ArrayLike] = field(repr=False)

    def __call__(self, X: ArrayLike) -> Array:
        """The true values at the rows of X, with no noise."""
        X = finite_array(X, "X", 2)
        if X.shape[1] != len(self.bounds):
            raise ValueError(f"X must have shape (n, {len(self.bounds)}), but has shape {X.shape}.")
        with np.errstate(all="ignore"):
            y = np.asarray(self._function(X), dtype=np.float64)
        if y.shape[:1] != (len(X),):
            raise ValueError(f"The link must give {len(X)} values, but gave shape {y.shape}.")
        if not np.isfinite(y).all():
            row = np.argwhere(~np.isfinite(y))[0, 0]
            raise ValueError(f"{self.output_name} is undefined at row {row} of X: see bounds.")
        return y

    def sample(
        self, n_samples: int, *, noise: float = 0.0, random_state: int | None = None
    ) -> tuple[Array, Array]:
        """Rows drawn uniformly within the bounds, and their values.

        Parameters
        ----------
        n_samples : int
        noise : float, default=0
            The standard deviation of Gaussian noise added to y, as a share of y's own.
        random_state : int, optional

        Returns
        -------
        X : array of shape (n_samples, d)
        y : array of shape (n_samples,)
        """
        n_samples = checked_integer(n_samples, "n_samples", 1)
        if not 0 <= noise < np.inf:
            raise ValueError(f"noise must be finite and not negative, but is {noise!r}.")
        random = np.random.default_rng(random_state)
        lower, upper = self.bounds.T
        X = random.uniform(lower, upper, (n_samples, len(lower)))
        y = self(X)
        return X, y + noise * y.std(axis=0) * random.standard_normal(y.shape)

    def write_csv(
        self,
        path: str | PathLike[str],
        n_samples: int,
        *,
        noise: float = 0.0,
        random_state: int | None = None,
    ) -> None:
        """Write the rows of `sample` as a table with a header, the output last."""
        X, y = self.sample(n_samples, noise=noise, random_state=random_state)
        outputs = [self.output_name] if y.ndim == 1 else _numbered(self.output_name, y.shape[1])
        with open(path, "w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow([*self.input_names, *outputs])
            writer.writerows(row.tolist() for row in np.column_stack([X, y]))


def planted(
    n_features: int = 20,
    rank: int = 2,
    *,
    link: Callable[[Array], ArrayLike] | None = None,
    random_state: int | None = None,
) -> Problem:
    """``y = link(X @ basis)`` on ``[-1, 1]^d``, for a random orthonormal basis.

    Parameters
    ----------
    n_features : int, default=20
    rank : int, default=2
        The number of directions, from 1 to `n_features`.
    link : callable, optional
        Maps the indices, of shape (n, rank) and variance 1/3, to n values, or to shape
        (n, outputs). The default is a random ReLU network whose kinks cross the data.
    random_state : int, optional
        Fixes the basis and the default link.
    """
    d, r = checked_integer(n_features, "n_features", 1), checked_integer(rank, "rank", 1)
    if r > d:
        raise ValueError(f"rank must be at most n_features, which is {d}, but is {r}.")
    if link is not None and not callable(link):
        raise ValueError(f"link must be a function of the indices, but is {link!r}.")
    # A child stream, so that a sample drawn with the same seed is independent of the teacher.
    (random,) = np.random.default_rng(random_state).spawn(1)
    basis = np.linalg.qr(random.standard_normal((d, r)))[0]
    basis.flags.writeable = False
    function = partial(_through, basis, _random_link(r, random) if link is None else link)
    return Problem(_numbered("x", d), "y", np.tile([-1.0, 1.0], (d, 1)), basis, function)


def wing_weight() -> Problem:
    """The weight of a light aircraft's wing, in lb, from 10 inputs.

    Areas are in ft², weights in lb, the sweep in degrees, and pressure and paint in lb/ft².
    From Forrester, Sóbester and Keane, Engineering Design via Surrogate Modelling (2008).
    """
    return _simulator(
        _wing_weight,
        "weight",
        wing_area=(150, 200),
        fuel_weight=(220, 300),
        aspect_ratio=(6, 10),
        sweep=(-10, 10),
        dynamic_pressure=(16, 45),
        taper_ratio=(0.5, 1),
        thickness_ratio=(0.08, 0.18),
        load_factor=(2.5, 6),
        gross_weight=(1700, 2500),
        paint_weight=(0.025, 0.08),
    )


def borehole() -> Problem:
    """The flow of water through a borehole between two aquifers, in m³/year, from 8 inputs.

    Lengths and heads are in m, transmissivities in m²/year and the conductivity in m/year.
    From Harper and Gupta (1983) and Worley (1987).
    """
    return _simulator(
        _borehole,
        "flow",
        borehole_radius=(0.05, 0.15),
        influence_radius=(100, 50_000),
        upper_transmissivity=(63_070, 115_600),
        upper_head=(990, 1110),
        lower_transmissivity=(63.1, 116),
        lower_head=(700, 820),
        length=(1120, 1680),
        conductivity=(9855, 12_045),
    )


def piston() -> Problem:
    """The time that a piston takes for one cycle, in seconds, from 7 inputs in SI units.

    From Kenett and Zacks, Modern Industrial Statistics (1998).
    """
    return _simulator(
        _piston,
        "cycle_time",
        mass=(30, 60),
        area=(0.005, 0.020),
        initial_volume=(0.002, 0.010),
        spring_stiffness=(1000, 5000),
        air_pressure=(90_000, 110_000),
        air_temperature=(290, 296),
        gas_temperature=(340, 360),
    )


# The three formulas keep their published symbols and constants.


def _wing_weight(X: Array) -> ArrayLike:
    S_w, W_fw, A, sweep, q, taper, t_c, N_z, W_dg, W_p = X.T
    cosine = np.cos(np.radians(sweep))
    shape = (A / cosine**2) ** 0.6 * taper**0.04 * (100 * t_c / cosine) ** -0.3
    loads = W_fw**0.0035 * q**0.006 * (N_z * W_dg) ** 0.49
    return np.asarray(0.036 * S_w**0.758 * shape * loads + S_w * W_p)


def _borehole(X: Array) -> ArrayLike:
    r_w, r, T_u, H_u, T_l, H_l, L, K_w = X.T
    resistance = np.log(r / r_w) * (1 + T_u / T_l) + 2 * L * T_u / (r_w**2 * K_w)
    return np.asarray(2 * np.pi * T_u * (H_u - H_l) / resistance)


def _piston(X: Array) -> ArrayLike:
    M, S, V_0, k, P_0, T_a, T_0 = X.T
    gas = P_0 * V_0 * T_a / T_0
    A = P_0 * S + 19.62 * M - k * V_0 / S
    V = S / (2 * k) * (np.sqrt(A**2 + 4 * k * gas) - A)
    return np.asarray(2 * np.pi * np.sqrt(M / (k + S**2 * gas / V**2)))


def _simulator(
    function: Callable[[Array], ArrayLike], output: str, **bounds: tuple[float, float]
) -> Problem:
    return Problem(tuple(bounds), output, np.array([*bounds.values()], float), None, function)


def _random_link(rank: int, random: np.random.Generator) -> Callable[[Array], Array]:
    """Units of slope 1, with kinks within about one standard deviation of the centre."""
    units = _UNITS_PER_DIRECTION * rank
    W = random.standard_normal((units, rank))
    W /= np.linalg.norm(W, axis=1, keepdims=True)
    return Network(W, random.uniform(-0.6, 0.6, units), random.standard_normal(units), 0).predict


def _through(basis: Array, link: Callable[[Array], ArrayLike], X: Array) -> ArrayLike:
    return link(X @ basis)


def _numbered(stem: str, count: int) -> tuple[str, ...]:
    return tuple(f"{stem}{i + 1}" for i in range(count))
