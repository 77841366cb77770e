"""The compiled solver. An install without a C compiler lacks it, and numpy then takes its place."""

try:
    from fewdim._solvers.kernel import _native
except ImportError:
    native = None
else:
    native = _native
