"""What a new process pays: the import, and first calls with their tracing and compiling."""

import importlib.util
import subprocess
import sys

_READY = (
    "import numpy as np, jax; jax.config.update('jax_enable_x64', True); jax.jit(abs)(1.0); "
    "x = np.linspace(0.1, 0.9, 100)"
)
_CASES = [
    ("`import expfam`", "", ("jax", "", "import jax"), "import expfam", 1.3),
    (
        "First `Beta.log_prob`",
        f"{_READY}; import expfam as ef",
        ("numpyro", f"{_READY}; import numpyro.distributions as d", "jax.jit(lambda x: d.Beta(x, x).log_prob(x))(x)"),
        "ef.Beta(x, x).log_prob(x)",
        1.5,
    ),
    (
        "First `Gamma.fit`",
        f"{_READY}; import expfam as ef",
        (
            "efax",
            f"{_READY}; import efax",
            "jax.jit(lambda x: efax.GammaEP(x.mean(), jax.numpy.log(x).mean()).to_nat())(x)",
        ),
        "ef.Gamma.fit(x)",
        1.5,
    ),
]


def _seconds(setup: str, statement: str) -> float:
    program = f"import time\n{setup}\nstart = time.perf_counter()\n{statement}\nprint(time.perf_counter() - start)"
    return min(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(2))


def main(options) -> None:
    print("| In a new process | expfam | Peer | Ours ÷ theirs | At most |\n| --- | --- | --- | --- | --- |")
    for name, setup, (peer, *theirs), statement, limit in _CASES:
        if importlib.util.find_spec(peer):
            ours, other = _seconds(setup, statement), _seconds(*theirs)
            verdict = "met" if ours <= limit * other else "**missed**"
            print(f"| {name} | {ours:.2f} s | {peer} | {ours / other:.2f} | {limit}, {verdict} |", flush=True)
