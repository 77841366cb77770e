"""The active subspace, from the gradient covariance, and the angles between subspaces."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, finite_array
from fewdim._math.network import Network

# Singular values, or eigenvalues, under this share of the largest are round-off.
ROUND_OFF = 1e-12

Metric: TypeAlias = Literal["operator", "frobenius", "containment", "grassmann", "chordal"]


@dataclass(frozen=True, eq=False)
class ActiveSubspace:
    """The eigenvectors of ``C = E[grad f grad f^T]``, and the roots of its eigenvalues.

    With several outputs, C is the sum of theirs.

    Attributes
    ----------
    singular_values : array of shape (m,)
        ``sigma_k``, descending: the root mean square slope along each direction. Where m < d,
        the remaining ones are zero.
    basis : array of shape (d, m)
        The directions as orthonormal columns, each with its largest entry positive.
    """

    singular_values: Array
    basis: Array

    @classmethod
    def from_gradients(cls, G: ArrayLike) -> Self:
        """From n sampled gradients, of shape (n, d) or (n, outputs, d).

        It takes the SVD of ``G / sqrt(n)``, since forming C would lose half the digits.
        """
        G = finite_array(G, "G", 2, 3)
        if not G.size:
            raise ValueError(f"G must hold at least one gradient, but has shape {G.shape}.")
        _, values, rows = np.linalg.svd(G.reshape(-1, G.shape[-1]), full_matrices=False)
        return cls(values / np.sqrt(len(G)), with_fixed_signs(rows.T))

    @classmethod
    def from_network(cls, network: Network, X: ArrayLike) -> Self:
        """From a network's gradients at the rows of X."""
        return cls.from_gradients(network.gradient(X))

    @classmethod
    def from_gaussian(cls, network: Network, mean: ArrayLike, cov: ArrayLike) -> Self:
        """Exactly, for a ReLU network whose inputs are Gaussian. It needs memory for K^2 numbers.

        Parameters
        ----------
        network : Network
            With no softness.
        mean, cov : arrays of shape (d,) and (d, d)
            The covariance may be singular.
        """
        from fewdim._math.gaussian import covariance_root  # loads scipy, which predicting does not

        B = covariance_root(network, mean, cov)
        return cls.from_gradients(B * np.sqrt(len(B)))

    @property
    def covariance(self) -> Array:
        """C itself, of shape (d, d): the poster's equation (5)."""
        root = self.basis * self.singular_values
        return np.asarray(root @ root.T)

    def rank(self, tol: float = 1e-6) -> int:
        """The number of singular values above `tol` times the largest."""
        if not tol >= 0:
            raise ValueError(f"tol must not be negative, but is {tol!r}.")
        return int((self.singular_values > tol * self.singular_values.max(initial=0)).sum())

    def mixed_variation(self, q: float) -> float:
        """``(sum_k sigma_k**q)**(1/q)`` for any order q > 0, leaving out round-off."""
        if not q > 0:
            raise ValueError(f"The order q must be positive, but is {q!r}.")
        sigma = self.singular_values[: self.rank(ROUND_OFF)]
        if not sigma.size:
            return 0.0
        with np.errstate(over="ignore"):  # at a tiny order the value may be past any float
            return float(sigma[0] * ((sigma / sigma[0]) ** q).sum() ** (1 / q))


def with_fixed_signs(basis: Array) -> Array:
    """`basis` with each column turned so that its largest entry is positive."""
    largest = basis[np.abs(basis).argmax(axis=0), np.arange(basis.shape[1])]
    return np.asarray(basis * np.where(largest < 0, -1.0, 1.0))


def principal_axes(A: Array) -> tuple[Array, Array]:
    """The squared singular values (k,) of A, falling, and the right singular vectors (m, k)."""
    wide = len(A) < A.shape[1]
    values, vectors = np.linalg.eigh(A @ A.T if wide else A.T @ A)
    real = np.flatnonzero(values > ROUND_OFF * values.max(initial=0))[::-1]
    values, vectors = values[real], vectors[:, real]
    return values, A.T @ (vectors / np.sqrt(values)) if wide else vectors


def principal_angles(A: ArrayLike, B: ArrayLike) -> Array:
    """The principal angles between two subspaces, in radians, ascending.

    With orthonormal bases E (d, m) and H (d, n), m <= n, the cosines are the singular values of
    ``H^T E`` and the sines those of ``E - H H^T E``. Using both keeps tiny angles accurate.

    Parameters
    ----------
    A, B : arrays of shape (d, m) and (d, n)
        Independent columns that span each subspace. A vector counts as one column.

    Returns
    -------
    array of shape (min(m, n),)
    """
    return _angles(*_bases(A, B))


def subspace_distance(A: ArrayLike, B: ArrayLike, *, metric: Metric = "operator") -> float:
    """A distance between two subspaces, whose dimensions m <= n may differ.

    Parameters
    ----------
    A, B : arrays of shape (d, m) and (d, n)
        Independent columns that span each subspace. A vector counts as one column.
    metric : str, default="operator"
        In terms of the m principal angles t:

        - ``"operator"``: the operator norm of the difference between the projectors, as on the
          poster. It is ``sin(max t)``, or 1 whenever the dimensions differ.
        - ``"frobenius"``: the Frobenius norm of that difference, ``sqrt(n - m + 2 sum sin^2 t)``.
        - ``"containment"``: Ye and Lim's ``sqrt(sum t^2)``. It is zero when one space holds the
          other, so it is not a true metric.
        - ``"grassmann"``: their ``sqrt((n - m) pi^2 / 4 + sum t^2)``.
        - ``"chordal"``: their ``sqrt(n - m + sum sin^2 t)``.
    """
    E, H = _bases(A, B)
    t, extra = _angles(E, H), H.shape[1] - E.shape[1]
    sines = np.sin(t)
    distances = {
        "operator": 1.0 if extra else sines.max(initial=0),
        "frobenius": np.sqrt(extra + 2 * sines @ sines),
        "containment": np.sqrt(t @ t),
        "grassmann": np.sqrt(extra * np.pi**2 / 4 + t @ t),
        "chordal": np.sqrt(extra + sines @ sines),
    }
    if metric not in distances:
        raise ValueError(f"metric must be one of {', '.join(distances)}, but is {metric!r}.")
    return float(distances[metric])


def _angles(E: Array, H: Array) -> Array:
    inside = H.T @ E
    cosines = np.linalg.svd(inside, compute_uv=False)
    sines = np.linalg.svd(E - H @ inside, compute_uv=False)[::-1]
    return np.asarray(np.arctan2(sines, cosines))


def _bases(A: ArrayLike, B: ArrayLike) -> tuple[Array, Array]:
    """Orthonormal bases of the two spans, the smaller first."""
    E, H = _orthonormal(A, "A"), _orthonormal(B, "B")
    if len(E) != len(H):
        raise ValueError(
            f"A and B must hold their vectors as columns of one length, but have {len(E)} and "
            f"{len(H)} rows."
        )
    return (E, H) if E.shape[1] <= H.shape[1] else (H, E)


def _orthonormal(columns: ArrayLike, name: str) -> Array:
    A = finite_array(columns, name, 1, 2)
    A = A[:, None] if A.ndim == 1 else A
    sizes = np.abs(A).max(axis=0, initial=0)
    if A.size and (not sizes.all() or np.linalg.matrix_rank(A / sizes) < A.shape[1]):
        raise ValueError(
            f"The columns of {name}, of shape {A.shape}, are not independent. If its vectors are "
            "rows, as in components_, pass its transpose."
        )
    return np.asarray(np.linalg.qr(A / sizes)[0])
