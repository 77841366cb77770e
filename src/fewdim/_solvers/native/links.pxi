# Descents of a link's directions. `links/descent.py` explains them, and is the judge of this file.
#
# Every array has the rows as its last axis, so that the loops over them are vectorised.

cdef double BEND = constants.BEND, FREQUENCY = constants.FREQUENCY
cdef double KINK_SOFTNESS = constants.KINK_SOFTNESS
cdef double FIRST_LINK_DAMPING = constants.FIRST_LINK_DAMPING

cdef enum:
    POLYNOMIAL, BOUNDED, WAVE, KINKS


def descend_links(family, starts, rows, double noise, int steps, double tolerance):
    """The directions at which the `starts` (count, rank, d) end, and their objectives."""
    cdef LinkDescent descent = LinkDescent(family, rows, noise)
    cdef Py_ssize_t count = len(starts), k
    cdef double* V = descent.arena.copy_of(starts)
    cdef double* objectives = descent.arena.take(count)
    with nogil:
        for k in range(count):
            objectives[k] = descent.run(V + k * descent.r * descent.d, steps, tolerance)
    return array_from(V, starts.shape), array_from(objectives, (count,))


@cython.final
cdef class LinkDescent:
    cdef Arena arena
    # The rows, the inputs, the rank, the terms, the parameters, and the functions of one index.
    cdef int n, d, r, m, p, functions, shape
    cdef double decay
    # X (d, n), the exponents E (m, r), and the ridge (m,) of the coefficients c.
    cdef double *X
    cdef double *y
    cdef double *root
    cdef double *E
    cdef double *ridge
    cdef double *c
    # The indices Z (r, n), their functions f and those functions' slopes (r, functions, n).
    cdef double *Z
    cdef double *f
    cdef double *slopes
    cdef double *residual
    # J (p, n), whose first m rows are the terms; half the Hessian, and a factor of it (p, p).
    cdef double *J
    cdef double *H
    cdef double *factor
    cdef double *pull
    cdef double *step
    cdef double *trial
    cdef double *work

    def __cinit__(self, family, rows, double noise):
        cdef Arena arena = Arena()
        E = family.exponents
        self.arena, self.shape, self.functions = arena, family.shape, E.max() + 1
        (self.d, self.n), (self.m, self.r) = rows.X.shape, E.shape
        self.p, self.decay = self.m + self.r * self.d, noise * self.d
        cdef Py_ssize_t n = self.n, p = self.p
        self.X, self.y = arena.copy_of(rows.X), arena.copy_of(rows.y)
        self.root, self.E = arena.copy_of(rows.root), arena.copy_of(E)
        self.ridge, self.c = arena.copy_of(noise * family.precisions), arena.take(self.m)
        self.Z, self.residual, self.work = arena.take(self.r * n), arena.take(n), arena.take(2 * n)
        self.f = arena.take(self.r * self.functions * n)
        self.slopes = arena.take(self.r * self.functions * n)
        self.J, self.H, self.factor = arena.take(p * n), arena.take(p * p), arena.take(p * p)
        self.pull, self.step, self.trial = arena.take(p), arena.take(p), arena.take(p)

    cdef double run(self, double* V, int steps, double tolerance) noexcept nogil:
        """Overwrite V with where it ends, and return the objective there."""
        cdef int m = self.m, p = self.p, j, _
        cdef double objective = self.evaluate(V), damping = FIRST_LINK_DAMPING, curvature = 0, tried
        cdef bint moved = True
        for _ in range(steps if isfinite(objective) else 0):
            if moved:
                curvature = self.linearise(V)
            copy(p * p, self.H, self.factor)
            for j in range(m, p):
                self.factor[j * p + j] += damping * curvature
            moved = cholesky(p, self.factor)
            if moved:
                copy(p, self.pull, self.step)
                cholesky_solve(p, self.factor, self.step, 1)
                for j in range(p - m):
                    self.trial[j] = V[j] + self.step[m + j]
                tried = self.evaluate(self.trial)
                moved = tried < objective
            if not moved:
                damping *= DAMPING_UP
                continue
            copy(p - m, self.trial, V)
            if tried > (1 - tolerance) * objective:
                return tried
            objective, damping = tried, damping / DAMPING_DOWN
        return objective

    cdef double evaluate(self, double* V) noexcept nogil:
        """Set the terms, the best coefficients and the residual, and return the objective."""
        cdef int n = self.n, m = self.m, j, k, i
        cdef double penalty = self.decay * dot(self.r * self.d, V, V)
        matmul("N", "N", self.r, n, self.d, V, self.X, self.Z)
        for k in range(self.r):
            self.set_functions(k)
        for j in range(m):
            copy(n, self.root, self.J + j * n)
            self.times_factors(j, -1, self.J + j * n)
        gram_of_rows(m, n, self.J, self.factor, 0.0)
        for j in range(m):
            self.factor[j * m + j] += self.ridge[j]
        if not cholesky(m, self.factor):
            return INFINITY
        matvec("N", m, n, self.J, self.y, self.c)
        cholesky_solve(m, self.factor, self.c, 1)
        matvec("T", m, n, self.J, self.c, self.residual)
        for i in range(n):
            self.residual[i] = self.y[i] - self.residual[i]
        for j in range(m):
            penalty += self.ridge[j] * self.c[j] * self.c[j]
        return dot(n, self.residual, self.residual) + penalty

    cdef double linearise(self, double* V) noexcept nogil:
        """Set J, H and the pull at the last V evaluated. Return the mean curvature in V."""
        cdef int n = self.n, d = self.d, m = self.m, p = self.p, e, i, j, k
        cdef double* total = self.work
        cdef double* term = self.work + n
        cdef double* row
        cdef double* x
        cdef double curvature = 0, weight
        for k in range(self.r):
            memset(total, 0, n * sizeof(double))
            for j in range(m):
                e, weight = <int>self.E[j * self.r + k], self.c[j]
                if e:
                    copy(n, self.slopes + (k * self.functions + e) * n, term)
                    self.times_factors(j, k, term)
                    for i in range(n):
                        total[i] += weight * term[i]
            multiply(n, self.root, total)
            for j in range(d):
                row, x = self.J + (m + k * d + j) * n, self.X + j * n
                for i in range(n):
                    row[i] = total[i] * x[i]
        gram_of_rows(p, n, self.J, self.H, 0.0)
        matvec("N", p - m, n, self.J + m * n, self.residual, self.pull + m)
        for j in range(m):
            self.H[j * p + j] += self.ridge[j]
            self.pull[j] = 0
        for j in range(m, p):
            self.H[j * p + j] += self.decay
            self.pull[j] -= self.decay * V[j - m]
            curvature += self.H[j * p + j]
        return curvature / (p - m)

    cdef void times_factors(self, int term, int left_out, double* values) noexcept nogil:
        """Multiply `values` by the term's function of each index but `left_out`."""
        cdef int e, k
        for k in range(self.r):
            e = <int>self.E[term * self.r + k]
            if e and k != left_out:
                multiply(self.n, self.f + (k * self.functions + e) * self.n, values)

    cdef void set_functions(self, int k) noexcept nogil:
        """The functions of index k, and their slopes."""
        cdef int n = self.n, i, j
        cdef double* z = self.Z + k * n
        cdef double* f = self.f + k * self.functions * n
        cdef double* slopes = self.slopes + k * self.functions * n
        cdef double shrink, omega, root, down, up
        for i in range(n):
            f[i], f[n + i], slopes[n + i] = 1, z[i], 1
        if self.shape == KINKS:
            for i in range(n):
                f[2 * n + i] = sqrt(z[i] * z[i] + KINK_SOFTNESS * KINK_SOFTNESS)
                slopes[2 * n + i] = z[i] / f[2 * n + i]
            return
        if self.shape == WAVE:
            for j in range(2, self.functions, 2):
                omega = FREQUENCY * (j // 2)
                for i in range(n):
                    f[j * n + i], f[(j + 1) * n + i] = cos(omega * z[i]), sin(omega * z[i])
                    slopes[j * n + i] = -omega * f[(j + 1) * n + i]
                    slopes[(j + 1) * n + i] = omega * f[j * n + i]
            return
        if self.shape == BOUNDED:
            for i in range(n):
                shrink = 1 / sqrt(1 + BEND * z[i] * z[i])
                f[n + i] = (1 + BEND) * z[i] * shrink
                slopes[n + i] = (1 + BEND) * shrink * shrink * shrink
        for j in range(2, self.functions):
            root = sqrt(j)
            up, down = 1 / root, sqrt(j - 1) / root
            for i in range(n):
                f[j * n + i] = up * f[n + i] * f[(j - 1) * n + i] - down * f[(j - 2) * n + i]
            for i in range(n):
                slopes[j * n + i] = root * f[(j - 1) * n + i] * slopes[n + i]


cdef inline void multiply(Py_ssize_t n, double* factors, double* values) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        values[i] *= factors[i]
