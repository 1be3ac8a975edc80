"""The evidence of many data sets under a Gamma with both parameters unknown."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import expfam as ef
from benchmarks.harness import Workload, jitted, peer

SETS, ROWS, NU, PART = 1000, 30, 2.0, 10
REACH = 12  # standard deviations about the peak that SciPy integrates over


def _log_normalizer(method: str, nu: float, logs: float, total: float, reach: float = REACH) -> float:
    """A_c to 1e-6, over the logs of the shape and the mean, in a box about the approximate peak."""
    integrate, special = peer("scipy.integrate"), peer("scipy.special")
    gap = math.log(total / nu) - logs / nu
    shape = (3 - gap + math.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    centre, widths = (math.log(shape), math.log(total / nu)), (math.sqrt(2 / nu), 1 / math.sqrt(nu * shape))

    def log_f(u: Any, v: Any, exp: Any = math.exp, log_gamma: Any = math.lgamma) -> Any:
        a, log_rate = exp(u), u - v
        return (a - 1) * logs - exp(log_rate) * total - nu * (log_gamma(a) - a * log_rate) + u + log_rate

    top = log_f(*centre)
    low, high = ([c + sign * reach * w for c, w in zip(centre, widths, strict=True)] for sign in (-1, 1))
    if method == "dblquad":
        mass = integrate.dblquad(
            lambda v, u: math.exp(log_f(u, v) - top), low[0], high[0], low[1], high[1], epsabs=1e-8, epsrel=1e-6
        )[0]
    else:
        mass = integrate.cubature(
            lambda z: np.exp(log_f(z[:, 0], z[:, 1], np.exp, special.gammaln) - top), low, high, rtol=1e-6
        ).estimate
    return top + math.log(mass)


def workloads() -> Iterator[Workload]:
    rng = np.random.default_rng(0)
    x = rng.gamma(rng.uniform(1, 8, SETS), rng.uniform(0.2, 5, SETS), (ROWS, SETS))
    model = ef.Conjugate(ef.Gamma, ef.NaturalPrior.around(ef.Gamma(3.0, 1.0), NU))
    logs, total = map(float, model.prior.tau)

    def evidence(x: Any) -> Any:
        return model.update(x).log_evidence()

    peers = {}
    if peer("scipy"):
        before = _log_normalizer("dblquad", NU, logs, total, 3 * REACH)  # shared, so it is left out of SciPy's time

        def by_scipy(method: str) -> np.ndarray:
            sums = zip(np.log(x[:, :PART]).sum(0).tolist(), x[:, :PART].sum(0).tolist(), strict=True)
            return np.array([_log_normalizer(method, NU + ROWS, logs + a, total + b) - before for a, b in sums])

        peers = {f"scipy {method}": lambda method=method: by_scipy(method) for method in ("dblquad", "cubature")}
    options: dict[str, Any] = {"target": 100, "rtol": 0, "atol": 2e-6, "scaled": dict.fromkeys(peers, SETS / PART)}
    yield Workload("evidence of 1,000 data sets, Gamma shape and rate", lambda: evidence(x), peers, **options)
    yield Workload("evidence of 1,000 data sets, Gamma shape and rate, jit", jitted(evidence, x), peers, **options)
