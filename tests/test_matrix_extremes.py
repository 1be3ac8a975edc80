"""Matrix laws near singularity, and Gaussian vectors far from their priors."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import expfam as ef
from benchmarks.accuracy_cases.pairs import vector_rows
from benchmarks.accuracy_cases.shared import TRIL
from benchmarks.exact import lifted, mp

SPARE = np.array([1e-8, 1e-3, 0.05])
SCALE = np.array([[2.0, 0.5], [0.5, 1.0]]) * np.array([1e8, 1, 1e-8])[:, None, None]
NEARLY_SINGULAR = {
    "Wishart": lambda: ef.Wishart(1 + SPARE, SCALE),
    "InverseWishart": lambda: ef.InverseWishart(1 + SPARE, SCALE),
    "NormalWishart": lambda: ef.NormalWishart(np.zeros(2), 1e-3, 1 + SPARE, SCALE),
    "LKJ": lambda: ef.LKJ(3, SPARE),
    "MultivariateStudentT": lambda: ef.MultivariateStudentT(SPARE, np.zeros(2), SCALE),
    "MultivariateNormalInverseGamma": lambda: ef.MultivariateNormalInverseGamma(np.zeros(2), SCALE, SPARE, 3.0),
}


@pytest.mark.parametrize("name", NEARLY_SINGULAR)
def test_draws_have_a_finite_density(name):
    densities = jax.jit(lambda d: d.log_prob(d.sample(jax.random.key(0), (300,))))
    assert np.isfinite(densities(NEARLY_SINGULAR[name]())).all()


def test_the_gradient_in_a_weight_is_the_expected_log_density_under_a_far_known_location():
    prior, rows = (3.0, TRIL, (1e9, -7e8)), vector_rows((0, 0), TRIL)[0]

    @jax.jit
    def slopes(x, weights):
        blank = ef.Conjugate(ef.MultivariateNormal, ef.Wishart(prior[0], scale_tril=prior[1]), loc=prior[2])
        gradient = jax.grad(lambda w: blank.update(x, weights=w).log_evidence())(weights)
        return gradient[0], blank.update(x, weights=weights).expected_log_prob(x[0])

    (df, tril, loc), exact_rows = lifted(prior), lifted(rows)
    gaps = [mp.matrix(x) - mp.matrix(loc) for x in exact_rows]
    scale = ((mp.matrix(tril) * mp.matrix(tril).T) ** -1 + sum((gap * gap.T for gap in gaps), mp.zeros(2))) ** -1
    log_det = mp.log(4 * mp.det(scale)) + mp.digamma((df + 4) / 2) + mp.digamma((df + 3) / 2)
    expected = (log_det - (df + 4) * (gaps[0].T * scale * gaps[0])[0]) / 2 - mp.log(2 * mp.pi)
    assert_allclose(slopes(np.array(rows), np.ones(4)), float(expected), rtol=1e-7)
