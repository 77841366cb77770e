"""The nearest point of the unit cube that keeps some linear functions at their values."""

import numpy as np

from fewdim._math.arrays import Array

# How loosely the functions are held, from hardly at all to within round-off.
SLACKS = np.logspace(2, -12, 29)

# Newton steps at each slack, and halvings of one. Each slack starts from the last, so few are used.
NEWTON_STEPS = 20
HALVINGS = 30


def projected(slopes: Array, start: Array, target_point: Array) -> Array:
    """The u in the cube with the least ``|u - target_point|² + |A (u - start)|² / s`` as s → 0.

    A is `slopes`, scaled. The answer is ``clip(target_point - A^T m)``, so Newton's method needs
    to find only the multipliers m, one for each row of A, however many inputs there are.
    """
    A = slopes / (np.linalg.norm(slopes) or 1.0)

    def dual(m: Array, slack: float) -> tuple[float, Array, Array]:
        u = np.clip(target_point - m @ A, 0, 1)
        drift = A @ (u - start)
        return (
            ((u - target_point) @ (u - target_point) - slack * m @ m) / 2 + m @ drift,
            drift - slack * m,
            u,
        )

    m = np.zeros(len(A))
    for slack in SLACKS:
        height, slope, u = dual(m, slack)
        for _ in range(NEWTON_STEPS):
            inside = A[:, (u > 0) & (u < 1)]
            step = np.linalg.solve(inside @ inside.T + slack * np.eye(len(A)), slope)
            if step @ slope <= np.finfo(float).eps * abs(height):
                break
            for _ in range(HALVINGS):
                if (trial := dual(m + step, slack))[0] > height:
                    break
                step /= 2
            else:
                break
            m, (height, slope, u) = m + step, trial
    return u
