# scipy's BLAS and LAPACK, on matrices that are stored row by row without gaps.
#
# Fortran sees each of them transposed. Of a symmetric matrix, only the entries from the diagonal
# to the end of each row are written or read.

from scipy.linalg.cython_blas cimport dgemm, dgemv, dsyrk, dtrsm, dtrsv, ssyrk, strsv
from scipy.linalg.cython_lapack cimport dpotrf, dsyevd, spotrf

cdef object FLOAT64 = np.dtype(np.float64)

ctypedef fused real:
    float
    double


cdef inline void matmul(
    char* A_is, char* B_is, int m, int n, int k, double* A, double* B, double* C
) noexcept nogil:
    """C (m, n) = A (m, k) B (k, n). A factor that is "T", and not "N", is stored transposed."""
    cdef double one = 1, zero = 0
    cdef int lda = m if A_is[0] == c"T" else k, ldb = k if B_is[0] == c"T" else n
    dgemm(B_is, A_is, &n, &m, &k, &one, B, &ldb, A, &lda, &zero, C, &n)


cdef inline void matvec(char* A_is, int m, int n, double* A, double* x, double* y) noexcept nogil:
    """y = A x for A (m, n), or y = A^T x if `A_is` is "T"."""
    cdef double one = 1, zero = 0
    cdef int step = 1
    cdef char flipped = c"N" if A_is[0] == c"T" else c"T"
    dgemv(&flipped, &n, &m, &one, A, &n, x, &step, &zero, y, &step)


cdef inline void gram_of_rows(int n, int k, real* A, real* G, real keep) noexcept nogil:
    """G (n, n) = keep G + A A^T, for A (n, k)."""
    cdef real one = 1
    if real is float:
        ssyrk("L", "T", &n, &k, &one, A, &k, &keep, G, &n)
    else:
        dsyrk("L", "T", &n, &k, &one, A, &k, &keep, G, &n)


cdef inline void gram_of_columns(int n, int k, real* A, real* G) noexcept nogil:
    """G (k, k) = A^T A, for A (n, k)."""
    cdef real one = 1, zero = 0
    if real is float:
        ssyrk("L", "N", &k, &n, &one, A, &k, &zero, G, &k)
    else:
        dsyrk("L", "N", &k, &n, &one, A, &k, &zero, G, &k)


cdef inline bint cholesky(int n, real* G) noexcept nogil:
    """Overwrite G with the upper triangular R of ``G = R^T R``. False if G is not definite."""
    cdef int failed
    if real is float:
        spotrf("L", &n, G, &n, &failed)
    else:
        dpotrf("L", &n, G, &n, &failed)
    return not failed


cdef inline void cholesky_solve(int n, real* R, real* x, int step) noexcept nogil:
    """Overwrite x, whose entries are `step` apart, with ``(R^T R)^-1 x``."""
    if real is float:
        strsv("L", "N", "N", &n, R, &n, x, &step)
        strsv("L", "T", "N", &n, R, &n, x, &step)
    else:
        dtrsv("L", "N", "N", &n, R, &n, x, &step)
        dtrsv("L", "T", "N", &n, R, &n, x, &step)


cdef inline void eliminate(int n, int k, double* G) noexcept nogil:
    """Overwrite the last n - k rows of G (n, n) with the Schur complement of its first k."""
    cdef int failed, rest = n - k
    cdef double one = 1, minus_one = -1
    dpotrf("L", &k, G, &n, &failed)
    if not failed:
        dtrsm("R", "L", "T", "N", &rest, &k, &one, G, &n, G + k, &n)
        dsyrk("L", "N", &rest, &k, &minus_one, G + k, &n, &one, G + k * n + k, &n)


cdef inline int eigen_work(int n) noexcept nogil:
    """The doubles that `eigen` needs to work in. The last 3 + 5 n hold LAPACK's integers."""
    return 2 * n * n + 11 * n + 4


cdef inline bint eigen(int n, double* G, double* values, double* work) noexcept nogil:
    """Overwrite G with its eigenvectors as rows, by rising eigenvalue. False if that fails."""
    cdef int failed, integers = 3 + 5 * n, doubles = eigen_work(n) - integers
    dsyevd("V", "L", &n, G, &n, values, work, &doubles, <int*>(work + doubles), &integers, &failed)
    return not failed


cdef inline double dot(Py_ssize_t n, double* x, double* y) noexcept nogil:
    # Four sums at once, since each addition would otherwise wait for the one before.
    cdef double s0 = 0, s1 = 0, s2 = 0, s3 = 0
    cdef Py_ssize_t i, whole = n - n % 4
    for i in range(0, whole, 4):
        s0 += x[i] * y[i]
        s1 += x[i + 1] * y[i + 1]
        s2 += x[i + 2] * y[i + 2]
        s3 += x[i + 3] * y[i + 3]
    for i in range(whole, n):
        s0 += x[i] * y[i]
    return s0 + s1 + s2 + s3


cdef inline void copy(Py_ssize_t n, double* source, double* target) noexcept nogil:
    memcpy(target, source, n * sizeof(double))


cdef inline double power(double x, int exponent) noexcept nogil:
    cdef double product = 1
    cdef int _
    for _ in range(exponent):
        product *= x
    return product


@cython.final
cdef class Arena:
    """Memory that is taken before a loop starts, and freed with this object."""

    cdef list blocks

    def __cinit__(self):
        self.blocks = []

    cdef double* take(self, Py_ssize_t size) except NULL:
        block = PyByteArray_FromStringAndSize(NULL, max(size, 1) * sizeof(double))
        self.blocks.append(block)
        return <double*>PyByteArray_AS_STRING(block)

    cdef double* copy_of(self, array) except NULL:
        cdef double* block = self.take(array.size)
        read_array(array, block)
        return block


cdef read_array(array, double* target):
    cdef Py_buffer view
    PyObject_GetBuffer(np.ascontiguousarray(array, FLOAT64), &view, PyBUF_C_CONTIGUOUS)
    memcpy(target, view.buf, view.len)
    PyBuffer_Release(&view)


cdef array_from(double* source, tuple shape):
    cdef Py_buffer view
    array = np.empty(shape)
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    memcpy(view.buf, source, view.len)
    PyBuffer_Release(&view)
    return array
