"""The poster's samples, drawn again from its seeds."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.network import Network

# (r, n): the teacher's rank and the number of training rows, for each row pair of the table.
SETTINGS = ((1, 64), (2, 64), (2, 128), (2, 256))

# The rest are the authors' choices.
N_INPUTS = 20
TEACHER_UNITS = 21
TEACHER_SCALE = 100  # the singular values of the teacher's W are uniform from 0 to this
N_TEST = 2048
WEIGHT_DECAY = 1e-3  # their lambda, the best of three on held-out points
POOL = 2**18  # they drew this many points, one input at a time, and used the first few
TRAIN_SEED, TEST_SEED, TEACHER_SEED = 1, 101, 42


@dataclass(frozen=True, eq=False)
class TeacherSample:
    """One setting of the table. Inputs and outputs are float32 values, held as float64.

    Attributes
    ----------
    teacher : Network
    basis : array of shape (20, r)
        The teacher's active subspace, the poster's V.
    X_train, X_test, X_ood : arrays of shape (n, 20), (2048, 20) and (2048, 20)
        Uniform on ``[-1/2, 1/2]``; the out-of-distribution points are twice the test points.
    y_train, y_test, y_ood : arrays
        The teacher's values, with no noise.
    """

    teacher: Network
    basis: Array
    X_train: Array
    y_train: Array
    X_test: Array
    y_test: Array
    X_ood: Array
    y_ood: Array


def draw_sample(rank: int, n_rows: int) -> TeacherSample:
    """The poster's sample of `n_rows` training rows from its teacher of this rank."""
    teacher, basis = _teacher(rank)
    X_train, X_test = _points(TRAIN_SEED, n_rows).copy(), _points(TEST_SEED, N_TEST).copy()
    y_train, y_test, y_ood = (
        teacher.predict(X).astype(np.float32).astype(np.float64)
        for X in (X_train, X_test, 2 * X_test)
    )
    return TeacherSample(teacher, basis, X_train, y_train, X_test, y_test, 2 * X_test, y_ood)


# These draws use RandomState, whose stream numpy promises never to change.


@cache
def _points(seed: int, n_rows: int) -> Array:
    random = np.random.RandomState(seed)
    columns = [random.rand(POOL)[:n_rows].astype(np.float32) for _ in range(N_INPUTS)]
    return np.asarray(np.stack(columns, axis=1) - np.float32(0.5), dtype=np.float64)


def _teacher(rank: int) -> tuple[Network, Array]:
    """``W = U diag(sigma) V^T`` with standard normal a and b, and its V."""
    random = np.random.RandomState(TEACHER_SEED)
    U = _orthogonal(random, TEACHER_UNITS)[:, :rank]
    sigma = TEACHER_SCALE * random.rand(rank)
    V = _orthogonal(random, N_INPUTS)[:, :rank]
    a, b = random.randn(TEACHER_UNITS), random.randn(TEACHER_UNITS)
    return Network((U * sigma) @ V.T, b, a, 0), V


def _orthogonal(random: np.random.RandomState, size: int) -> Array:
    """A uniformly random orthogonal matrix: the Q of a Gaussian one, with R's diagonal positive."""
    Q, R = np.linalg.qr(random.randn(size, size))
    return np.asarray(Q * np.sign(np.diag(R)))
