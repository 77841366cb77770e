"""The active subspace: the spectrum of the gradient covariance."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, finite_array
from fewdim._math.network import Network

# Singular values, or eigenvalues, under this share of the largest are round-off.
ROUND_OFF = 1e-12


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
