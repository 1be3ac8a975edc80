"""The peers that are installed, and each one's spelling of the laws that it shares with expfam."""

from collections.abc import Callable
from typing import Any

import jax

from benchmarks.harness import jitted, peer

stats, efax, torch = map(peer, ("scipy.stats", "efax", "torch"))
tfp = peer("tensorflow_probability.substrates.jax")
JAX_PEERS = {
    name: module
    for name, module in {
        "distrax": peer("distrax"),
        "NumPyro": peer("numpyro.distributions"),
        "TFP": tfp and tfp.distributions,
    }.items()
    if module
}


def in_torch(function: Callable[..., Any], *arguments: Any) -> dict[str, Callable[[], Any]]:
    """`function(torch.distributions, *tensors)`, on the kind of device that JAX uses."""
    if torch is None:
        return {}
    torch.distributions.Distribution.set_default_validate_args(False)
    on_gpu = jax.default_backend() == "gpu"
    tensors = [torch.from_dlpack(argument).clone() for argument in jax.device_put(arguments)]

    def run() -> Any:
        result = function(torch.distributions, *tensors)
        if on_gpu:
            torch.cuda.synchronize()
        return result

    return {"PyTorch": run}


def in_jax_peers(function: Callable[..., Any], *arguments: Any, only: Any = JAX_PEERS) -> dict[str, Callable[[], Any]]:
    """`function(module, *arguments)` under jit, for each JAX peer."""
    return {
        name: jitted(lambda *values, module=module: function(module, *values), *arguments)
        for name, module in JAX_PEERS.items()
        if name in only
    }


def kl(module: Any, p: Any, q: Any) -> Any:
    return module.kl_divergence(p, q) if hasattr(module, "kl_divergence") else p.kl_divergence(q)
