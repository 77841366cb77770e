# The Jacobian, and ridge regression on it. `jacobian.py` explains both, and is the judge.

cdef double SINGLE_PRECISION_RIDGE = constants.SINGLE_PRECISION_RIDGE
cdef double BIAS_GAIN = constants.BIAS_GAIN
# Entries under these cannot change a step, and their products would be slow subnormal numbers.
cdef double NEGLIGIBLE_SINGLE = 1e-9, NEGLIGIBLE_DOUBLE = 1e-30


cdef struct Product:
    # The columns ``left_i (x) right_i``, for left (N, rows) and right (N, columns).
    int rows, columns
    double *left
    double *right


cdef struct Jacobian:
    # N rows, one for each pair of a sample row and an output, and P columns. The first `width` are
    # formed, for (a, c, g). The first product is for U, with b as its last column; the second is
    # for Q.
    int N, P, width, n_products
    double *formed
    Product products[2]
    # The flat weights, with zeros for those that are free of decay.
    double *decayed
    # The smaller of J J^T and J^T J, and its size.
    void *gram
    int size
    bint single


cdef void set_sizes(Jacobian* J, Net* net, int n) noexcept nogil:
    J.N, J.n_products = n * net.m, 1 + net.deep
    J.width = (net.K + 1) * net.m + (net.d if net.gates else 0)
    J.products[0].rows, J.products[0].columns = net.K, net.q + 1
    J.products[1].rows, J.products[1].columns = net.q * net.deep, net.d * net.deep
    J.P = J.width + net.K * (net.q + 1) + net.deep * net.q * net.d
    J.size = min(J.N, J.P)


cdef Jacobian new_jacobian(Arena arena, Net* net, int n) except *:
    """Room for the Jacobian of `net`, whose rank can only fall."""
    cdef Jacobian J
    cdef int k
    set_sizes(&J, net, n)
    cdef Py_ssize_t N = J.N
    J.formed, J.decayed = arena.take(N * J.width), arena.take(J.P)
    J.gram = arena.take(J.size * <Py_ssize_t>J.size)
    for k in range(2):
        J.products[k].left = arena.take(N * J.products[k].rows)
        J.products[k].right = arena.take(N * J.products[k].columns)
    return J


cdef Py_ssize_t jacobian_work(Jacobian* J, Net* net) noexcept nogil:
    cdef Py_ssize_t N = J.N, widest = max(J.width, net.K, net.d + 1)
    return max(N * (widest + 2 * J.size), net.K * net.q + (N + 2) * net.d)


cdef void linearise(Jacobian* J, Point* p, Rows* rows, double* scale, double* work) noexcept nogil:
    """Set J at the point p, with its rows multiplied by `scale` (N,)."""
    cdef Net* net = &p.net
    set_sizes(J, net, rows.n)
    cdef Py_ssize_t N = J.N, K = net.K, d = net.d, m = net.m, q = net.q, row, i, j, o
    cdef double* D = J.products[0].left  # df/dz, the derivative in each unit's input
    cdef double* E = J.products[1].left  # the derivative in each of Q's outputs
    cdef double* gate = work
    cdef double* gate_slope = gate + d
    cdef double* second = gate_slope + d
    cdef double* slopes = second + K * q
    cdef double* formed
    cdef double s, root_gates = sqrt(net.gates)

    memset(J.formed, 0, N * J.width * sizeof(double))
    for row in range(N):
        i, o, s, formed = row // m, row % m, scale[row], J.formed + row * J.width
        for j in range(K):
            D[row * K + j] = s * p.slope[i * K + j] * net.a[j * m + o]
        for j in range(K):
            formed[j * m + o] = s * p.H[i * K + j]
        formed[K * m + o] = s * BIAS_GAIN
        copy(q, p.Z + i * q, J.products[0].right + row * (q + 1))
        J.products[0].right[row * (q + 1) + q] = 1

    for j in range(d):
        gate[j] = power(net.g[j], net.gates)
        gate_slope[j] = root_gates * power(net.g[j], net.gates - 1)
    if net.deep:
        for j in range(q):
            s = power(net.T[j], net.depth - 3)
            for i in range(K):
                second[i * q + j] = s * net.U[i * q + j]
        matmul("N", "N", N, q, K, D, second, E)
        for row in range(N):
            i = row // m
            for j in range(d):
                J.products[1].right[row * d + j] = rows.X[i * d + j] * gate[j]
    if net.gates:  # the equal gates move together, as the one variable sqrt(gates) g
        if net.deep:
            matmul("N", "N", N, d, q, E, net.Q, slopes)
        else:
            matmul("N", "N", N, d, K, D, net.U, slopes)
        for row in range(N):
            i, formed = row // m, J.formed + row * J.width + (K + 1) * m
            for j in range(d):
                formed[j] = slopes[row * d + j] * rows.X[i * d + j] * gate_slope[j]

    memset(J.decayed, 0, J.P * sizeof(double))
    copy(K * m, net.a, J.decayed)
    for j in range(d if net.gates else 0):
        J.decayed[(K + 1) * m + j] = root_gates * net.g[j]
    for i in range(K):
        copy(q, net.U + i * q, J.decayed + J.width + i * (q + 1))
    copy(net.deep * q * d, net.Q, J.decayed + J.width + K * (q + 1))


cdef Py_ssize_t move_work(Net* net) noexcept nogil:
    if not net.deep:
        return 0
    return (net.K + net.d) * <Py_ssize_t>net.q + factor_work(net.K, net.q)


cdef bint move(Net* old, double* step, Net* new, double* work) noexcept nogil:
    """Set `new` to `old` after a flat step, balanced again. False if it is not finite."""
    cdef Py_ssize_t K = old.K, d = old.d, m = old.m, q = old.q, i, j
    cdef double* A = work if old.deep else new.U
    cdef double* B = work + K * q
    cdef double middle
    for i in range(K * m):
        new.a[i] = old.a[i] + step[i]
    for i in range(m):
        new.c[i] = old.c[i] + BIAS_GAIN * step[K * m + i]
    step += (K + 1) * m
    if old.gates:
        for j in range(d):
            new.g[j] = old.g[j] + step[j] / sqrt(old.gates)
        step += d
    for i in range(K):
        new.b[i] = old.b[i] + step[i * (q + 1) + q]
        for j in range(q):
            A[i * q + j] = old.U[i * q + j] + step[i * (q + 1) + j]
    if old.deep:
        step += K * (q + 1)
        for i in range(q):
            middle = power(old.T[i], old.depth - 3)
            for j in range(d):
                B[i * d + j] = middle * (old.Q[i * d + j] + step[i * d + j])
        if not set_factors(new, q, A, B, B + q * d):
            return False
    rescale(new)
    return True


cdef void times(Jacobian* J, double* step, double* change, double* work) noexcept nogil:
    """``change = J step``."""
    cdef Product* product
    cdef Py_ssize_t i, k, columns
    matvec("N", J.N, J.width, J.formed, step, change)
    step += J.width
    for k in range(J.n_products):
        product = &J.products[k]
        columns = product.columns
        matmul("N", "N", J.N, columns, product.rows, product.left, step, work)
        for i in range(J.N):
            change[i] += dot(columns, work + i * columns, product.right + i * columns)
        step += product.rows * columns


cdef void transposed_times(Jacobian* J, double* v, double* flat, double* work) noexcept nogil:
    """``flat = J^T v``."""
    cdef Product* product
    cdef Py_ssize_t i, j, k, columns
    matvec("T", J.N, J.width, J.formed, v, flat)
    flat += J.width
    for k in range(J.n_products):
        product = &J.products[k]
        columns = product.columns
        for i in range(J.N):
            for j in range(columns):
                work[i * columns + j] = v[i] * product.right[i * columns + j]
        matmul("T", "N", product.rows, columns, J.N, product.left, work, flat)
        flat += product.rows * columns


cdef void set_gram(Jacobian* J, double least_ridge, double* work) noexcept nogil:
    """Set the Gram matrix, in single precision if the ridge hides its round-off."""
    cdef Py_ssize_t N = J.N, k
    cdef double trace = dot(N * J.width, J.formed, J.formed)
    cdef Product* p
    for k in range(J.n_products):  # taking the norms of a product's two sides as unrelated
        p = &J.products[k]
        trace += dot(N * p.rows, p.left, p.left) * dot(N * p.columns, p.right, p.right) / N
    J.single = least_ridge >= SINGLE_PRECISION_RIDGE * trace
    if J.size < J.P and J.single:
        set_dual_gram(J, <float*>J.gram, <float*>work)
    elif J.size < J.P:
        set_dual_gram(J, <double*>J.gram, work)
    elif J.single:
        set_primal_gram(J, <float*>J.gram, <float*>work)
    else:
        set_primal_gram(J, <double*>J.gram, work)


cdef inline real* converted(Py_ssize_t n, double* source, real* target) noexcept nogil:
    cdef real value, least = NEGLIGIBLE_SINGLE if real is float else NEGLIGIBLE_DOUBLE
    cdef Py_ssize_t i
    for i in range(n):
        value = <real>source[i]
        target[i] = value if (value > least) | (value < -least) else 0
    return target


cdef void set_dual_gram(Jacobian* J, real* gram, real* work) noexcept nogil:
    """``J J^T = formed formed^T + sum (left left^T) * (right right^T)``."""
    cdef Py_ssize_t N = J.N, i, j, k
    cdef real* left = work
    cdef real* right = left + N * N
    cdef real* factor = right + N * N
    cdef Product* p
    gram_of_rows(N, J.width, converted(N * J.width, J.formed, factor), gram, 0)
    for k in range(J.n_products):
        p = &J.products[k]
        gram_of_rows(N, p.rows, converted(N * p.rows, p.left, factor), left, 0)
        gram_of_rows(N, p.columns, converted(N * p.columns, p.right, factor), right, 0)
        for i in range(N):
            for j in range(i * N + i, i * N + N):
                gram[j] += left[j] * right[j]


cdef void set_primal_gram(Jacobian* J, real* gram, real* work) noexcept nogil:
    """``J^T J``, from J formed whole."""
    cdef Py_ssize_t N = J.N, i, j, k, column, columns
    cdef real* entries = work
    cdef real* left = work + N * J.P
    cdef real* right
    cdef real value
    cdef Product* p
    for i in range(N):
        entries = converted(J.width, J.formed + i * J.width, entries) + J.width
        for k in range(J.n_products):
            p = &J.products[k]
            columns = p.columns
            converted(p.rows, p.left + i * p.rows, left)
            right = converted(columns, p.right + i * columns, left + p.rows)
            for j in range(p.rows):
                value = left[j]
                for column in range(columns):
                    entries[column] = value * right[column]
                entries += columns
    gram_of_columns(N, J.P, work, gram)


cdef bint ridge_solve(Jacobian* J, double* r, double ridge, double* x, double* work) noexcept nogil:
    """Set x to give the least ``|J x - r|^2 + ridge |x|^2``. It may overwrite r.

    False if round-off has made the system indefinite, which a larger ridge mends.
    """
    cdef bint dual = J.size < J.P, solved
    if not dual:
        transposed_times(J, r, x, work)
    if J.single:
        solved = gram_solve(J.size, <float*>J.gram, ridge, r if dual else x, <float*>work)
    else:
        solved = gram_solve(J.size, <double*>J.gram, ridge, r if dual else x, work)
    if solved and dual:
        transposed_times(J, r, x, work)
    return solved


cdef bint gram_solve(Py_ssize_t n, real* gram, double ridge, double* v, real* work) noexcept nogil:
    """Overwrite v with ``(gram + ridge I)^-1 v``."""
    cdef real* x = work + n * n
    cdef Py_ssize_t i
    for i in range(n):
        memcpy(work + i * n + i, gram + i * n + i, (n - i) * sizeof(real))
        work[i * n + i] += <real>ridge
        x[i] = <real>v[i]
    if not cholesky(n, work):
        return False
    cholesky_solve(n, work, x, 1)
    for i in range(n):
        v[i] = x[i]
    return True
