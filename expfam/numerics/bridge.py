"""A rule with positive weights that carries a sum over the integers into an integral.

For smooth f, Σ f(k) over k ≥ 0 is Σ WEIGHTS f(NODES) + ∫ f(x) dx over x > LENGTH − ½. The first terms are
added as they are. An error-function ramp then hands over from the sum to the integral, which by Poisson's
summation formula costs exp(−2π²σ²), and that stretch is condensed into its own Gaussian rule.
"""

import math

import numpy as np

_PLAIN, _RAMP, _ORDER, _SIGMA = 16, 22, 16, 1.35
LENGTH = _PLAIN + _RAMP


def _ramp_rule() -> tuple[np.ndarray, np.ndarray]:
    """Nodes, from the middle of the ramp, and weights."""
    share = np.vectorize(lambda x: math.erfc(x / (_SIGMA * math.sqrt(2))) / 2)
    integers = np.arange(_RAMP) - (_RAMP - 1) / 2
    between, widths = (part * _RAMP / 2 for part in np.polynomial.legendre.leggauss(80))
    x, mass = np.r_[integers, between], np.r_[share(integers), widths * share(-between)]
    # In a basis of polynomials orthonormal under that measure, the eigenvalues of x are the nodes.
    basis, _ = np.linalg.qr(np.sqrt(mass)[:, None] * np.polynomial.legendre.legvander(2 * x / _RAMP, _ORDER - 1))
    nodes, vectors = np.linalg.eigh(basis.T @ (x[:, None] * basis))
    return nodes, mass.sum() * vectors[0] ** 2


_nodes, _weights = _ramp_rule()
NODES = np.r_[np.arange(_PLAIN), _PLAIN + (_RAMP - 1) / 2 + _nodes]
WEIGHTS = np.r_[np.ones(_PLAIN), _weights]
