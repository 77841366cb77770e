# A network's values on a sample. `_Exact` in `gauss_newton.py` is the judge of this file.

cdef double JITTER = constants.JITTER


cdef struct Rows:
    # X (n, d), Y (n, m), the weights w (n,), which sum to 1, and their square roots.
    int n
    double *X
    double *Y
    double *w
    double *root_w


cdef struct Point:
    Net net
    # Z (n, q), which U multiplies; the units H and their slopes (n, K); the outputs F (n, m).
    double *Z
    double *H
    double *slope
    double *F
    double objective


cdef Rows rows_of(Arena arena, sample) except *:
    cdef Rows rows
    cdef int i
    rows.n, rows.X, rows.Y = len(sample), arena.copy_of(sample.X), arena.copy_of(sample.Y)
    rows.w, rows.root_w = arena.copy_of(sample.normalized_weights), arena.take(rows.n)
    for i in range(rows.n):
        rows.root_w[i] = sqrt(rows.w[i])
    return rows


cdef Point new_point(Arena arena, layers, Py_ssize_t n, int room) except *:
    cdef Point p
    p.net = net_of(arena, layers, room)
    p.Z, p.F = arena.take(n * p.net.q), arena.take(n * p.net.m)
    p.H, p.slope = arena.take(n * room), arena.take(n * room)
    return p


cdef Py_ssize_t point_work(Net* net, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t K = net.K
    return max((net.q * net.deep + 1) * <Py_ssize_t>net.d, n * (K + net.m) + K * K + K)


cdef void set_indices(Point* p, Rows* rows, double* work) noexcept nogil:
    """Z: the rows after the gates, and after all the linear layers but U."""
    cdef Net* net = &p.net
    cdef Py_ssize_t n = rows.n, d = net.d, q = net.q, i, j
    cdef double* gate = work
    cdef double* first = work + d
    cdef double middle
    for j in range(d):
        gate[j] = power(net.g[j], net.gates)
    if net.deep:
        for i in range(q):
            middle = power(net.T[i], net.depth - 3)
            for j in range(d):
                first[i * d + j] = middle * net.Q[i * d + j] * gate[j]
        matmul("N", "T", n, q, d, rows.X, first, p.Z)
    else:
        for i in range(n):
            for j in range(d):
                p.Z[i * d + j] = rows.X[i * d + j] * gate[j]


cdef void set_units(Point* p, Rows* rows) noexcept nogil:
    """``H = (z + root) / 2`` and ``slope = H / root``, with ``root = sqrt(z^2 + softness^2)``."""
    cdef Net* net = &p.net
    cdef Py_ssize_t n = rows.n, K = net.K, i, j
    cdef double* H = p.H
    cdef double* slope = p.slope
    cdef double root, floor = net.softness * net.softness + TINY
    matmul("N", "T", n, K, net.q, p.Z, net.U, H)
    for i in range(n):
        for j in range(K):
            H[i * K + j] += net.b[j]
    for i in range(n * K):
        root = sqrt(H[i] * H[i] + floor)
        H[i] = (H[i] + root) / 2
        slope[i] = H[i] / root


cdef void set_best_output(Point* p, Rows* rows, double* work) noexcept nogil:
    """Ridge regression of Y on the units, with a free constant."""
    cdef Net* net = &p.net
    cdef Py_ssize_t n = rows.n, K = net.K, m = net.m, i, k
    cdef double* centred = work
    cdef double* targets = centred + n * K
    cdef double* gram = targets + n * m
    cdef double* mean = gram + K * K
    cdef double trace = 0, root
    matvec("T", n, K, p.H, rows.w, mean)
    for i in range(n):
        root = rows.root_w[i]
        for k in range(K):
            centred[i * K + k] = root * (p.H[i * K + k] - mean[k])
        for k in range(m):
            targets[i * m + k] = root * rows.Y[i * m + k]
    gram_of_columns(n, K, centred, gram)
    for k in range(K):
        trace += gram[k * K + k]
    for k in range(K):
        gram[k * K + k] += net.decay + JITTER * trace
    if not cholesky(K, gram):
        return
    matmul("T", "N", K, m, n, centred, targets, net.a)
    matvec("T", n, m, rows.Y, rows.w, net.c)
    for i in range(m):
        cholesky_solve(K, gram, net.a + i, m)
        for k in range(K):
            net.c[i] -= mean[k] * net.a[k * m + i]


cdef void set_outputs(Point* p, Rows* rows) noexcept nogil:
    cdef Py_ssize_t m = p.net.m, i, o
    matmul("N", "N", rows.n, m, p.net.K, p.H, p.net.a, p.F)
    for i in range(rows.n):
        for o in range(m):
            p.F[i * m + o] += p.net.c[o]
