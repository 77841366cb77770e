# The weights, and their balancing. `layers.py` explains both, and is the judge of this file.

cdef double DEAD_DIRECTION = constants.DEAD_DIRECTION, TINY = constants.TINY
cdef double LARGEST_RATIO = constants.LARGEST_RESCALING**4
# Keeps the Gram matrix of dependent rows definite. It is far under DEAD_DIRECTION squared.
cdef double ROW_JITTER = 1e-12


cdef struct Net:
    # K units, d inputs and m outputs. U has q columns: the rank, or d at depth 2.
    int K, d, m, q
    int depth, gates, max_rank
    bint deep
    double softness, decay
    double *U
    double *T
    double *Q
    double *g
    double *b
    double *a
    double *c


cdef Net new_net(Arena arena, hyper, int q, int room, g, b, a, c) except *:
    """A network with a copy of these weights, and memory for U, T, Q and `room` units in all."""
    cdef Net net
    net.K, net.d, net.m, net.q = len(b), len(g), len(c), q
    net.depth, net.gates, net.max_rank = hyper.depth, hyper.gates, min(hyper.rank, q)
    net.deep, net.softness, net.decay = net.depth > 2, hyper.softness, hyper.decay
    net.U, net.T = arena.take(room * <Py_ssize_t>q), arena.take(q)
    net.Q = arena.take(net.deep * q * <Py_ssize_t>net.d)
    net.g, net.c = arena.copy_of(g), arena.copy_of(c)
    net.b, net.a = arena.take(room), arena.take(room * net.m)
    read_array(b, net.b)
    read_array(a, net.a)
    return net


cdef Net net_of(Arena arena, layers, int room) except *:
    """A copy of `layers`, with memory for `room` units and a spare one."""
    cdef int q = layers.U.shape[1]
    cdef Net net = new_net(arena, layers.hyper, q, room + 1, layers.g, layers.b, layers.a, layers.c)
    read_array(layers.U, net.U)
    if net.deep:
        read_array(layers.T, net.T)
        read_array(layers.Q, net.Q)
    return net


cdef tuple weights_of(Net* net):
    """U, T, Q, g, b, a and c, as new arrays."""
    cdef int r = net.q * net.deep
    return (
        array_from(net.U, (net.K, net.q)),
        array_from(net.T, (r,)),
        array_from(net.Q, (r, net.d)),
        array_from(net.g, (net.d,)),
        array_from(net.b, (net.K,)),
        array_from(net.a, (net.K, net.m)),
        array_from(net.c, (net.m,)),
    )


cdef double penalty(Net* net) noexcept nogil:
    cdef double squares = dot(net.K * net.m, net.a, net.a) + dot(net.K * net.q, net.U, net.U)
    if net.deep:
        squares += dot(net.q * net.d, net.Q, net.Q) + (net.depth - 3) * dot(net.q, net.T, net.T)
    return net.decay * (squares + net.gates * dot(net.d, net.g, net.g))


cdef Py_ssize_t factor_work(int K, int r) noexcept nogil:
    return 2 * r * r + 2 * K * r + r + eigen_work(r)


cdef bint set_factors(Net* net, int r, double* A, double* B, double* work) noexcept nogil:
    """Set U, T and Q to the balanced factors of ``V = A B``, for A (K, r) and B (r, d).

    With ``B B^T = R^T R``, the matrix ``C = A R^T`` has V's singular values S and left vectors P.
    So the eigenproblem is only r by r. False if the weights are not finite.
    """
    cdef int K = net.K, q = 0, i, j, k
    cdef double* R = work
    cdef double* E = R + r * r
    cdef double* C = E + r * r
    cdef double* P = C + K * r
    cdef double* squares = P + K * r
    cdef double S

    memset(R, 0, r * r * sizeof(double))
    gram_of_rows(r, net.d, B, R, 0.0)
    for i in range(r):
        R[i * r + i] += ROW_JITTER * R[i * r + i] + TINY
    if not cholesky(r, R):
        return False
    matmul("N", "T", K, r, r, A, R, C)
    gram_of_columns(K, r, C, E)
    if not eigen(r, E, squares, squares + r) or not isfinite(squares[r - 1]):
        return False
    while q < min(r, K, net.max_rank) and (
        not q or squares[r - 1 - q] >= DEAD_DIRECTION * DEAD_DIRECTION * squares[r - 1]
    ):
        q += 1

    matmul("N", "T", K, q, r, C, E + (r - q) * r, P)  # P S, the weakest column first
    for j in range(q):
        S = sqrt(max(squares[r - 1 - j], TINY))
        net.T[j] = pow(S, 1.0 / (net.depth - 1))
        for k in range(K):
            net.U[k * q + j] = P[k * q + q - 1 - j] * (net.T[j] / S)
            C[k * q + j] = net.U[k * q + j] / S
    matmul("T", "N", q, r, K, C, A, E)
    matmul("N", "N", q, net.d, r, E, B, net.Q)
    net.q = q
    return True


cdef inline double ratio(double top, double bottom) noexcept nogil:
    return min(max((top + TINY) / (bottom + TINY), 1 / LARGEST_RATIO), LARGEST_RATIO)


cdef void rescale(Net* net) noexcept nogil:
    """Balance each gate against the layer next to it, and each ReLU unit's two sides."""
    cdef int d = net.d, q = net.q, m = net.m, rows = q if net.deep else net.K, i, j
    cdef double* first = net.Q if net.deep else net.U
    cdef double h, squares
    for j in range(d if net.gates else 0):
        squares = 0
        for i in range(rows):
            squares += first[i * d + j] * first[i * d + j]
        h = pow(ratio(squares, net.g[j] * net.g[j]), 1.0 / (2 * net.gates + 2))
        net.g[j] *= h
        h = 1 / power(h, net.gates)
        for i in range(rows):
            first[i * d + j] *= h
    for i in range(0 if net.softness else net.K):
        h = ratio(dot(m, net.a + i * m, net.a + i * m), dot(q, net.U + i * q, net.U + i * q))
        h = sqrt(sqrt(h))
        net.b[i] *= h
        for j in range(q):
            net.U[i * q + j] *= h
        for j in range(m):
            net.a[i * m + j] /= h


def balanced(hyper, V, g, b, a, c):
    """U, T, Q, g, b, a and c for the product V (K, d)."""
    cdef Arena arena = Arena()
    cdef int K = len(b), d = len(g), r = min(K, d), i
    cdef Net net = new_net(arena, hyper, r if hyper.depth > 2 else d, K, g, b, a, c)
    cdef double* product = arena.copy_of(V)
    cdef double *identity
    cdef double *work
    cdef bint done = True
    if not net.deep:
        net.U = product
    else:
        identity, work = arena.take(r * r), arena.take(factor_work(K, r))
        with nogil:
            for i in range(r * r):
                identity[i] = i % (r + 1) == 0
            if d <= K:
                done = set_factors(&net, r, product, identity, work)
            else:
                done = set_factors(&net, r, identity, product, work)
    if not done:
        raise FloatingPointError("The weights are not finite.")
    rescale(&net)
    return weights_of(&net)
