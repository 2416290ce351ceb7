"""How kernels are compiled and called. Only this package reaches into numba, whose versions are bounded."""
