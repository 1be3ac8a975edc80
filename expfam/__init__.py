"""Exponential-family algebra on JAX: four functions in; moments, fits, posteriors and evidence out."""

import importlib
from typing import Any

from expfam import precision  # isort: skip

from expfam import meta
from expfam.bayes import coordinatewise, linked, mixed, pairs
from expfam.bayes.comparison import Comparison, compare
from expfam.bayes.conjugate import Conjugate
from expfam.bayes.decisions import expected_loss, prob_best, prob_greater
from expfam.bayes.hierarchy.empirical import PoolingWarning, empirical_bayes
from expfam.bayes.hierarchy.full import Hierarchy, hierarchical
from expfam.bayes.linear_gaussian import LinearGaussian
from expfam.bayes.pair import conjugate_pair
from expfam.bayes.point import Point
from expfam.bayes.priors import Flat, Jeffreys, NaturalPrior, maximum_entropy
from expfam.bayes.regression import LinearPredictor, LinearRegression, MultiOutputPredictor
from expfam.core.batched import concatenate, where
from expfam.core.distribution import Distribution
from expfam.core.domains import (
    boolean,
    circle,
    integers,
    interval,
    nonnegative,
    nonnegative_integer,
    positive,
    positive_definite,
    positive_integer,
    positive_vector,
    real,
    real_matrix,
    real_vector,
    simplex,
    sphere,
    unit_interval,
)
from expfam.core.errors import FitError
from expfam.core.family import ExponentialFamily
from expfam.core.independent import independent
from expfam.core.parameters import parameter
from expfam.core.statistics import Statistics
from expfam.families.beta import Beta, Dirichlet
from expfam.families.binomial import Bernoulli, Binomial
from expfam.families.continuous_bernoulli import ContinuousBernoulli
from expfam.families.conway_maxwell import ConwayMaxwellPoisson
from expfam.families.directions import VonMises, VonMisesFisher
from expfam.families.gamma import Exponential, Gamma, InverseGamma
from expfam.families.gamma_powers import Chi, ChiSquare, HalfNormal, Rayleigh, Weibull
from expfam.families.generalized_dirichlet import GeneralizedDirichlet
from expfam.families.heavy_tailed import BetaPrime, Levy, Pareto
from expfam.families.inverse_gaussian import InverseGaussian
from expfam.families.laplace import Laplace
from expfam.families.lkj import LKJ
from expfam.families.log_normal import LogNormal
from expfam.families.matrix_normal import MatrixNormalInverseWishart, MultivariateNormalInverseGamma
from expfam.families.multinomial import Categorical, Multinomial
from expfam.families.multivariate_normal import MultivariateNormal, affine_moments
from expfam.families.negative_binomial import Geometric, Logarithmic, NegativeBinomial
from expfam.families.normal import Normal
from expfam.families.normal_gamma import NormalGamma, NormalInverseGamma
from expfam.families.normal_wishart import NormalInverseWishart, NormalWishart
from expfam.families.poisson import Poisson
from expfam.families.spherical import ComplexNormal, DiagonalNormal, IsotropicNormal
from expfam.families.wishart import InverseWishart, Wishart
from expfam.interop import from_numpyro, from_scipy, to_numpyro, to_scipy
from expfam.laws.compound_directions import CompoundVonMises, CompoundVonMisesFisher
from expfam.laws.generalized_beta_prime import GeneralizedBetaPrime
from expfam.laws.generalized_polya import GeneralizedDirichletMultinomial
from expfam.laws.lomax import DoubleLomax, LogLomax, Lomax
from expfam.laws.matrix_student_t import MatrixStudentT
from expfam.laws.mixture import Mixture
from expfam.laws.mixture_fit import FitReport
from expfam.laws.multivariate_student_t import MultivariateStudentT
from expfam.laws.polya import BetaBinomial, BetaNegativeBinomial, DirichletMultinomial
from expfam.laws.student_t import LogStudentT, StudentT
from expfam.laws.uniform import Uniform
from expfam.optimization import natural_gradient
from expfam.storage import load, save

__version__ = "0.1.0"
__all__ = [
    "LKJ",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "BetaNegativeBinomial",
    "BetaPrime",
    "Binomial",
    "Categorical",
    "Chi",
    "ChiSquare",
    "Comparison",
    "ComplexNormal",
    "CompoundVonMises",
    "CompoundVonMisesFisher",
    "Conjugate",
    "ContinuousBernoulli",
    "ConwayMaxwellPoisson",
    "DiagonalNormal",
    "Dirichlet",
    "DirichletMultinomial",
    "Distribution",
    "DoubleLomax",
    "Exponential",
    "ExponentialFamily",
    "FitError",
    "FitReport",
    "Flat",
    "Gamma",
    "GeneralizedBetaPrime",
    "GeneralizedDirichlet",
    "GeneralizedDirichletMultinomial",
    "Geometric",
    "HalfNormal",
    "Hierarchy",
    "InverseGamma",
    "InverseGaussian",
    "InverseWishart",
    "IsotropicNormal",
    "Jeffreys",
    "Laplace",
    "Levy",
    "LinearGaussian",
    "LinearPredictor",
    "LinearRegression",
    "LogLomax",
    "LogNormal",
    "LogStudentT",
    "Logarithmic",
    "Lomax",
    "MatrixNormalInverseWishart",
    "MatrixStudentT",
    "Mixture",
    "MultiOutputPredictor",
    "Multinomial",
    "MultivariateNormal",
    "MultivariateNormalInverseGamma",
    "MultivariateStudentT",
    "NaturalPrior",
    "NegativeBinomial",
    "Normal",
    "NormalGamma",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "NormalWishart",
    "Pareto",
    "Point",
    "Poisson",
    "PoolingWarning",
    "Rayleigh",
    "Statistics",
    "StudentT",
    "Uniform",
    "VonMises",
    "VonMisesFisher",
    "Weibull",
    "Wishart",
    "affine_moments",
    "boolean",
    "circle",
    "compare",
    "concatenate",
    "conjugate_pair",
    "empirical_bayes",
    "expected_loss",
    "from_numpyro",
    "from_scipy",
    "hierarchical",
    "independent",
    "integers",
    "interval",
    "load",
    "maximum_entropy",
    "natural_gradient",
    "nonnegative",
    "nonnegative_integer",
    "parameter",
    "positive",
    "positive_definite",
    "positive_integer",
    "positive_vector",
    "prob_best",
    "prob_greater",
    "real",
    "real_matrix",
    "real_vector",
    "save",
    "simplex",
    "sphere",
    "to_numpyro",
    "to_scipy",
    "unit_interval",
    "where",
]


def __getattr__(name: str) -> Any:
    """`ef.plot`, which loads matplotlib, and `ef.testing` are imported only when used."""
    if name in ("plot", "testing"):
        return importlib.import_module(f"expfam.{name}")
    raise AttributeError(f"module 'expfam' has no attribute {name!r}")
