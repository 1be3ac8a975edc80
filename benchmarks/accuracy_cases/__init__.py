"""What the accuracy benchmark sweeps: for each law and pair, its members, its values and its exact formulas.

A formula takes the constructor's arguments in order, and then the value, the other member's arguments or the rows.
"""

from benchmarks.accuracy_cases import discrete, gaussians, pairs, scalars, shapes

LAWS = {law.name: law for module in (scalars, discrete, shapes, gaussians) for law in module.LAWS}
PAIRS = {pair.name: pair for pair in pairs.CONJUGATE_PAIRS}
