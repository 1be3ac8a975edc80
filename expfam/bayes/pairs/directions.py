"""Priors on a mean direction, of known concentration κ. The prior's statistics t are that direction, so θ = κ t."""

from expfam.bayes.pair import conjugate_pair
from expfam.core.arrays import scale
from expfam.families.directions import VonMises, VonMisesFisher
from expfam.laws.compound_directions import CompoundVonMises, CompoundVonMisesFisher
from expfam.numerics import sphere

conjugate_pair(
    VonMises,
    VonMises,
    over="loc",
    link=lambda t, concentration: (scale(t, concentration), sphere.log_partition(2, concentration**2)),
    predictive=lambda p, concentration: CompoundVonMises._of(p.loc, p.concentration, concentration),
)
conjugate_pair(
    VonMisesFisher,
    VonMisesFisher,
    over="loc",
    link=lambda t, concentration: (concentration * t, sphere.log_partition(len(t), concentration**2)),
    predictive=lambda p, concentration: CompoundVonMisesFisher._of(p.loc, p.concentration, concentration),
)
