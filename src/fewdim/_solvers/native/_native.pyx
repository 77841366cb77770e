# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Damped Gauss-Newton on a small sample, with no allocation in its loop and the GIL released.

`gauss_newton.py` explains the steps, and is the judge of this file. Only a loss that is not least
squares takes the GIL again, to be evaluated in Python.
"""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from libc.math cimport INFINITY, cos, isfinite, pow, sin, sqrt
from libc.string cimport memcpy, memset

import numpy as np

from fewdim._solvers import constants

include "linalg.pxi"
include "layers.pxi"
include "point.pxi"
include "jacobian.pxi"
include "moves.pxi"

cdef double FIRST_DAMPING = constants.FIRST_DAMPING
cdef double DAMPING_UP = constants.DAMPING_UP, DAMPING_DOWN = constants.DAMPING_DOWN
cdef int TRIALS = constants.TRIALS

include "links.pxi"

cdef enum:
    CONVERGED, STALLED, OUT_OF_STEPS

REASONS = ("converged", "stalled", "out of steps")


def gauss_newton(layers, sample, int steps, double tolerance):
    """The trained weights (U, T, Q, g, b, a, c), the reason for stopping, and the objective."""
    cdef Solver solver = Solver(layers, sample)
    cdef int reason
    with nogil:
        reason = solver.run(steps, tolerance)
    return weights_of(&solver.point.net), REASONS[reason], solver.point.objective


@cython.final
cdef class Solver:
    cdef Arena arena
    cdef object sample
    cdef bint least_squares
    cdef Rows rows
    cdef Point point, trial
    cdef Jacobian J
    cdef double *scale
    cdef double *residual
    cdef double *pull
    cdef double *target
    cdef double *step
    cdef double *work

    def __cinit__(self, layers, sample):
        cdef Arena arena = Arena()
        cdef int n = len(sample), K = len(layers.b)
        self.arena, self.sample = arena, sample
        self.least_squares = sample.dataset.loss.is_least_squares
        self.rows = rows_of(arena, sample)
        self.point, self.trial = new_point(arena, layers, n, K), new_point(arena, layers, n, K)
        cdef Net* net = &self.point.net
        self.J = new_jacobian(arena, net, n)
        self.scale, self.residual = arena.take(self.J.N), arena.take(self.J.N)
        self.pull, self.target = arena.take(self.J.N), arena.take(self.J.N)
        self.step = arena.take(self.J.P)
        self.work = arena.take(max(point_work(net, n), move_work(net), jacobian_work(&self.J, net)))

    cdef int run(self, int steps, double tolerance) except -1 nogil:
        cdef double decay = self.point.net.decay, damping
        cdef int slow_steps = 0, trial, _
        self.evaluate(&self.point)
        damping = FIRST_DAMPING * self.point.objective
        for _ in range(steps):
            self.weigh_rows()
            linearise(&self.J, &self.point, &self.rows, self.scale, self.work)
            set_gram(&self.J, decay + damping, self.work)
            times(&self.J, self.J.decayed, self.pull, self.work)
            for trial in range(TRIALS):
                if self.try_step(damping):
                    damping /= 1 if trial else DAMPING_DOWN
                    break
                damping = DAMPING_UP * damping + decay / DAMPING_UP
            else:
                return STALLED
            if self.trial.objective > (1 - tolerance) * self.point.objective:
                slow_steps += 1
            else:
                slow_steps = 0
            self.point, self.trial = self.trial, self.point
            if slow_steps == 2:
                return CONVERGED
        return OUT_OF_STEPS

    cdef bint try_step(self, double damping) except -1 nogil:
        """Set `trial` to `point` after one step, and say whether its objective is lower."""
        # Measured from the step that decay alone would take, the rest is ridge regression.
        cdef double decay = self.point.net.decay, shrink = decay / (decay + damping)
        cdef int i
        for i in range(self.J.N):
            self.target[i] = self.residual[i] + shrink * self.pull[i]
        if not ridge_solve(&self.J, self.target, decay + damping, self.step, self.work):
            return False
        for i in range(self.J.P):
            self.step[i] -= shrink * self.J.decayed[i]
        if not move(&self.point.net, self.step, &self.trial.net, self.work):
            return False
        self.evaluate(&self.trial)
        return self.trial.objective < self.point.objective

    cdef int evaluate(self, Point* p) except -1 nogil:
        """Set p's values and objective. Under least squares, solve for its output weights too."""
        cdef int m = p.net.m, i
        cdef double loss = 0
        set_indices(p, &self.rows, self.work)
        set_units(p, &self.rows)
        if self.least_squares:
            set_best_output(p, &self.rows, self.work)
        set_outputs(p, &self.rows)
        if self.least_squares:
            for i in range(self.J.N):
                loss += self.rows.w[i // m] * power(p.F[i] - self.rows.Y[i], 2)
        else:
            with gil:
                loss = self.sample.mean_loss(array_from(p.F, (self.rows.n, m)))
        p.objective = loss + penalty(&p.net)
        return 0

    cdef int weigh_rows(self) except -1 nogil:
        """Set each row's scale and scaled residual, as `Sample.working_residual` defines them."""
        cdef int m = self.point.net.m, i
        if not self.least_squares:
            with gil:
                self.weigh_rows_in_python()
            return 0
        for i in range(self.J.N):
            self.scale[i] = self.rows.root_w[i // m]
            self.residual[i] = self.scale[i] * (self.rows.Y[i] - self.point.F[i])
        return 0

    cdef weigh_rows_in_python(self):
        F = array_from(self.point.F, (self.rows.n, self.point.net.m))
        scale, residual = self.sample.working_residual(F)
        read_array(scale.reshape(self.J.N), self.scale)
        read_array(residual.reshape(self.J.N), self.residual)
