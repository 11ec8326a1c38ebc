"""Layers whose work depends on their data: plain Python, which Numba turns into part of the object file."""
