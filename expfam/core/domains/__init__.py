"""Sets of values: what a parameter may be, and where a distribution lives.

`contains` and `covers` take batches, as Python, NumPy or JAX values. The other methods take one value.
"""

from expfam.core.domains.base import Domain, Product
from expfam.core.domains.matrices import LowerTriangular, PositiveDefinite, lower_triangular, positive_definite
from expfam.core.domains.scalars import (
    Circle,
    Integers,
    Interval,
    boolean,
    circle,
    integers,
    interval,
    nonnegative,
    nonnegative_integer,
    positive,
    positive_integer,
    real,
    unit_interval,
)
from expfam.core.domains.vectors import (
    ArrayOf,
    Counts,
    Simplex,
    Sphere,
    positive_vector,
    real_matrix,
    real_vector,
    simplex,
    sphere,
)
