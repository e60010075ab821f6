"""Linear algebra on stacks of matrices, as in `numpy.linalg` and the array API standard.

On the CPU, the decompositions are those of NumPy's LAPACK.
"""

import numpy as _np
from numpy.linalg import LinAlgError

from .._missing import refuse as _refuse
from .._products import cross, matmul, tensordot, vecdot
from .._shape import matrix_transpose
from ._decompositions import eig, eigh, eigvals, eigvalsh, qr, svd, svdvals
from ._derived import (
    diagonal,
    lstsq,
    matrix_norm,
    matrix_power,
    matrix_rank,
    norm,
    outer,
    pinv,
    trace,
    vector_norm,
)
from ._systems import cholesky, det, inv, slogdet, solve, solve_triangular

__getattr__ = _refuse(__name__, _np.linalg)

# fmt: off
__all__ = [
    "LinAlgError", "cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh",
    "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose",
    "norm", "outer", "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals",
    "tensordot", "trace", "vecdot", "vector_norm",
]
# fmt: on
