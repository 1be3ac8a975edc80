"""The accelerator profile: large batches against NumPyro and PyTorch, and reductions against a plain copy.

On a CPU it runs at a hundredth of the size, which shows only that it works.
"""

import jax
import jax.numpy as jnp
import numpy as np

import expfam as ef
from benchmarks import report
from benchmarks.harness import Workload, jitted, measure
from benchmarks.peers import in_jax_peers, in_torch, kl

_OPERATIONS = {
    "Beta.log_prob": lambda m, a, b, x: m.Beta(a, b).log_prob(x),
    "Gamma.log_prob": lambda m, a, b, x: m.Gamma(a, b).log_prob(x),
    "Normal.log_prob": lambda m, a, b, x: m.Normal(a, b).log_prob(x),
    "Beta.entropy": lambda m, a, b, x: m.Beta(a, b).entropy(),
    "Beta KL": lambda m, a, b, x: kl(m, m.Beta(a, b), m.Beta(b, a + x)),
}


def _workloads(largest: int):
    rng = np.random.default_rng(0)
    for size in (largest // 100, largest):
        for dtype in (np.float32, np.float64):
            values = [low + rng.random(size, dtype) * width for low, width in ((0.5, 20), (0.5, 20), (0.01, 0.98))]
            for name, call in _OPERATIONS.items():
                peers = in_jax_peers(call, *values, only=["NumPyro"]) | in_torch(call, *values)
                ours = jitted(lambda *v, call=call: call(ef, *v), *values)
                title = f"{name}, {size:.0e}, {dtype.__name__}"
                yield Workload(title, ours, peers, 2, rtol=1e-3, atol=1e-3, digest=lambda result: result[:1000])


def main(options) -> None:
    size = 10**6 if jax.default_backend() == "cpu" else 10**8
    report.run(_workloads(size), options.budget)
    x = jax.random.gamma(jax.random.key(0), 3.0, (1000,))[jnp.arange(size) % 1000]
    copy = 2 * x.nbytes / measure(jitted(lambda x: x + 1, x), options.budget).seconds
    print(f"\nA plain copy moves {copy / 1e9:.0f} GB/s.\n")
    print("| Reduction | Bandwidth | Of the copy's (target 70%) |\n| --- | --- | --- |")
    codes = jnp.arange(size, dtype=jnp.int32)
    reductions = {"Exponential.summarize": (ef.Exponential.summarize, x), "Normal.summarize": (ef.Normal.summarize, x)}
    for count in (8, 10**5):
        reductions[f"Normal.summarize, {count} groups"] = (
            lambda x, groups, count=count: ef.Normal.summarize(x, groups=groups, num_groups=count),
            x,
            codes % count,
        )
    for name, (function, *arrays) in reductions.items():
        rate = sum(array.nbytes for array in arrays) / measure(jitted(function, *arrays), options.budget).seconds
        print(f"| {name} | {rate / 1e9:.0f} GB/s | {rate / copy:.0%} |", flush=True)
