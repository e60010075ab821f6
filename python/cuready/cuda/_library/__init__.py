"""Device functions that are compiled into the kernels which need them. Python never runs them.

A test of a value's type or of an array's `ndim` is settled while compiling, and costs nothing.
"""
