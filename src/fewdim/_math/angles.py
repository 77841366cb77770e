"""Angles and distances between subspaces."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, finite_array

Metric: TypeAlias = Literal["operator", "frobenius", "containment", "grassmann", "chordal"]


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
