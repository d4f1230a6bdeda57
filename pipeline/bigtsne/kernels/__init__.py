"""Numba kernels and the wrappers that allocate for them: arrays in, arrays out."""
