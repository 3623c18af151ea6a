"""Two small networks that are trained by Numba kernels."""
