"""Gaussian vectors that each have their own known covariance."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import linalg, stats

import expfam as ef
from tests.registry import matrix


def test_rows_chunks_groups_and_removal_match_the_dense_model():
    rng = np.random.default_rng(0)
    x, noise, spread = rng.normal(size=(6, 2)), matrix(2)(rng, (6,)), matrix(2)(rng, ())
    start = ef.Conjugate(ef.MultivariateNormal, ef.MultivariateNormal(np.zeros(2), spread))

    def dense(rows):
        joint = np.kron(np.ones((len(rows),) * 2), spread) + linalg.block_diag(*noise[rows])
        return stats.multivariate_normal(cov=joint).logpdf(x[rows].ravel())

    def add(model, rows, **options):
        return model.update(x[rows], covariance_matrix=noise[rows], **options)

    whole = add(add(start, [0, 1, 2]), [3, 4, 5])
    assert_allclose(whole.log_evidence(), dense(range(6)), rtol=1e-12)
    assert_allclose(whole.remove(x[:3], covariance_matrix=noise[:3]).log_evidence(), dense([3, 4, 5]), rtol=1e-12)
    grouped = add(start, [0, 1, 2], groups=[0, 2, 0], num_groups=3)
    assert_allclose(grouped.log_evidence(), [dense([0, 2]), 0, dense([1])], rtol=1e-12)
