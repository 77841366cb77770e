# The moves that every stage makes. `moves.py` explains them, and is the judge of this file.


def without_dead_units(layers, double dead_size):
    """The weights without units under `dead_size` times the largest, or None if there are none."""
    cdef Arena arena = Arena()
    cdef Net net = net_of(arena, layers, len(layers.b))
    cdef int K = net.K, q = net.q, m = net.m, kept = 0, k, o
    cdef double* squares = arena.take(K)
    cdef double largest = 0, at_zero
    for k in range(K):
        squares[k] = dot(m, net.a + k * m, net.a + k * m) * dot(q, net.U + k * q, net.U + k * q)
        largest = max(largest, squares[k])
    for k in range(K):
        if squares[k] >= dead_size * dead_size * largest:
            copy_unit(&net, k, kept)
            kept += 1
            continue
        at_zero = (net.b[k] + sqrt(power(net.b[k], 2) + power(net.softness, 2) + TINY)) / 2
        for o in range(m):
            net.c[o] += at_zero * net.a[k * m + o]
    net.K = kept
    return None if kept == K else rebalanced(arena, &net)


def with_new_units(layers, sample, int count, mix, kinks):
    """The weights with the best `count` of a pool of units.

    Unit j of the pool mixes the present units' weights by ``mix[j]``, and has its kink at the row
    that lies the fraction ``kinks[j]`` of the way through the sample.
    """
    cdef Arena arena = Arena()
    cdef Rows rows = rows_of(arena, sample)
    cdef int n = rows.n, K = len(layers.b), pool = len(kinks), total = K + pool, i, j, best
    cdef Point p = new_point(arena, layers, n, total)
    cdef Net* net = &p.net
    cdef int q = net.q, m = net.m, width = total + m
    cdef double* mixes = arena.copy_of(mix)
    cdef double* places = arena.copy_of(kinks)
    cdef double* work = arena.take(max(point_work(net, n), (n + width + 1) * width))
    cdef double* gains = arena.take(pool)
    with nogil:
        matmul("N", "N", pool, q, K, mixes, net.U, net.U + K * q)
        memset(net.a + K * m, 0, pool * m * sizeof(double))
        set_indices(&p, &rows, work)
        for j in range(pool):
            net.b[K + j] = -dot(q, p.Z + <int>(n * places[j]) * q, net.U + (K + j) * q)
        net.K = total
        set_units(&p, &rows)
        set_outputs(&p, &rows)
    read_array(sample.dataset.loss.residual(array_from(p.F, (n, m)), sample.Y), p.F)
    with nogil:
        set_gains(&p, &rows, K, gains, work)
        for i in range(count):  # a selection sort, which moves the best to the front
            best = i
            for j in range(i, pool):
                best = j if gains[j] > gains[best] else best
            copy_unit(net, K + best, total)
            copy_unit(net, K + i, K + best)
            copy_unit(net, total, K + i)
            gains[best] = gains[i]
    net.K = K + count
    return rebalanced(arena, net)


cdef void set_gains(Point* p, Rows* rows, int K, double* gains, double* work) noexcept nogil:
    """What each unit after the first K would gain. ``p.F`` holds the residual."""
    cdef int n = rows.n, total = p.net.K, m = p.net.m, width = total + m, i, j, o
    cdef double* A = work  # the units and the residual, centred and weighted
    cdef double* G = A + n * width
    cdef double* mean = G + width * width
    cdef double trace = 0, left_out, pull
    matvec("T", n, total, p.H, rows.w, mean)
    for i in range(n):
        for j in range(total):
            A[i * width + j] = rows.root_w[i] * (p.H[i * total + j] - mean[j])
        for o in range(m):
            A[i * width + total + o] = rows.root_w[i] * p.F[i * m + o]
    gram_of_columns(n, width, A, G)
    for j in range(total):
        trace += G[j * width + j]
    for j in range(total):
        G[j * width + j] += p.net.decay + JITTER * trace
    eliminate(width, K, G)
    for j in range(K, total):
        left_out, pull = G[j * width + j], dot(m, G + j * width + total, G + j * width + total)
        gains[j - K] = pull / left_out


cdef void copy_unit(Net* net, int source, int target) noexcept nogil:
    if source != target:
        copy(net.q, net.U + source * net.q, net.U + target * net.q)
        copy(net.m, net.a + source * net.m, net.a + target * net.m)
        net.b[target] = net.b[source]


cdef tuple rebalanced(Arena arena, Net* net):
    """The weights of a network whose units have changed."""
    cdef Py_ssize_t K = net.K, q = net.q, d = net.d, i, j
    cdef double* A = arena.take(move_work(net))
    cdef double* B = A + K * q
    cdef bint done = True
    with nogil:
        if net.deep:
            copy(K * q, net.U, A)
            for i in range(q):
                for j in range(d):
                    B[i * d + j] = power(net.T[i], net.depth - 3) * net.Q[i * d + j]
            done = set_factors(net, q, A, B, B + q * d)
        rescale(net)
    if not done:
        raise FloatingPointError("The weights are not finite.")
    return weights_of(net)
