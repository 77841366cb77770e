import numpy as np
import pytest
from numpy.testing import assert_allclose

from fewdim import principal_angles, subspace_distance


def projector(A):
    return A @ np.linalg.pinv(A)


@pytest.mark.parametrize("t", [0, 1e-10, 0.3, np.pi / 2])
def test_two_lines_are_the_sine_apart(t):
    assert subspace_distance([1, 0], [np.cos(t), np.sin(t)]) == pytest.approx(np.sin(t), abs=1e-16)


def test_tiny_angle_survives_beside_a_large_one():
    t = np.array([1e-10, 1.2])
    turned = np.vstack([np.diag(np.cos(t)), np.diag(np.sin(t))])
    assert_allclose(principal_angles(np.eye(4)[:, :2], turned), t, rtol=1e-9)


@pytest.mark.parametrize(
    ("metric", "distance"),
    [
        ("operator", 1),
        ("frobenius", 1),
        ("containment", 0),
        ("grassmann", np.pi / 2),
        ("chordal", 1),
    ],
)
def test_line_within_a_plane(metric, distance):
    line, plane = np.eye(3)[:, :1], np.eye(3)[:, :2]
    assert subspace_distance(line, plane, metric=metric) == pytest.approx(distance)
    assert subspace_distance(plane, line, metric=metric) == pytest.approx(distance)


@pytest.mark.parametrize(
    ("metric", "square"),
    [("containment", 0.25), ("grassmann", 0.25 + np.pi**2 / 4), ("chordal", 1 + np.sin(0.5) ** 2)],
)
def test_line_tilted_out_of_a_plane(metric, square):
    line = [np.cos(0.5), 0, np.sin(0.5)]
    assert subspace_distance(line, np.eye(3)[:, :2], metric=metric) ** 2 == pytest.approx(square)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (3, 3), (5, 5), (2, 4), (4, 1), (0, 2), (0, 0)])
def test_norms_are_those_of_the_projectors_whatever_the_bases(m, n):
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(7, m)), rng.normal(size=(7, n))
    difference = projector(A) - projector(B)
    A = A @ rng.normal(size=(m, m)) * 10.0 ** rng.integers(-30, 30, m)
    assert subspace_distance(A, B) == pytest.approx(np.linalg.norm(difference, 2))
    assert subspace_distance(A, B, metric="frobenius") == pytest.approx(np.linalg.norm(difference))
    assert len(principal_angles(A, B)) == min(m, n)
    assert (np.diff(principal_angles(A, B)) >= -1e-15).all()


@pytest.mark.parametrize(
    ("A", "options", "message"),
    [
        (np.ones((3, 2)), {}, "not independent"),
        (np.zeros(3), {}, "not independent"),
        (np.eye(3)[:2], {}, "pass its transpose"),
        (np.ones(4), {}, "have 4 and 3 rows"),
        ([1, np.nan, 0], {}, "NaN"),
        (np.ones(3), {"metric": "cosine"}, "metric must be one of operator"),
    ],
)
def test_bad_input_is_refused(A, options, message):
    with pytest.raises(ValueError, match=message):
        subspace_distance(A, np.ones(3), **options)
