"""The ridge regression of components on units, against the normal equations."""

import numpy as np
import pytest

from fewdim._fit.outputs.readout import PENALTIES, Ridge, weighted_sums


@pytest.mark.parametrize("n", [8, 40])
def test_both_forms_solve_the_normal_equations(n):
    random = np.random.default_rng(0)
    H, T = random.normal(5, 1, (n, 12)), random.normal(2, 1, (n, 2))
    gains, weights = random.uniform(0.5, 2, 12), random.dirichlet(np.ones(n))
    places, A = [14, 17], np.c_[H, np.ones(n)]
    expected = np.column_stack(
        [
            np.linalg.solve(A.T * weights @ A + np.diag([*p / gains**2, 0]), A.T * weights @ t)
            for p, t in zip(PENALTIES[places], T.T, strict=True)
        ]
    )
    sums = sum(weighted_sums(H[at::2], T[at::2], 7 * weights[at::2], H[0]) for at in (0, 1))
    for ridge in (Ridge.of(H, gains, T, weights), Ridge.of_sums(sums, gains, H[0])):
        a, c = ridge.coefficients(PENALTIES[places])
        np.testing.assert_allclose(np.vstack([a, c]), expected, atol=1e-7)
        errors = ridge.errors(H, T, weights)[places, [0, 1]]
        np.testing.assert_allclose(errors, weights @ np.square(A @ expected - T), rtol=1e-5)
