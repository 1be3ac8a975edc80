"""Rows or groups sharded over devices and processes. The device count is fixed when JAX starts, so each runs apart."""

import os
import socket
import subprocess
import sys

import pytest

SETUP = """
import re, sys
import jax, numpy as np
import expfam as ef
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

def sharded(array, mesh, *spec):
    return jax.make_array_from_callback(array.shape, NamedSharding(mesh, P(*spec)), array.__getitem__)

rng = np.random.default_rng(0)
x, groups = 1e9 + rng.normal(size=40_000), rng.integers(8, size=40_000)
start = ef.Conjugate(ef.Normal, ef.NormalGamma(1e9, 1.0, 2.0, 2.0))

def evidence(x, groups):
    return start.update(x, groups=groups, num_groups=8).log_evidence()
"""

DEVICES = """
want, table = evidence(x, groups), x.reshape(-1, 8)
for kind in (AxisType.Auto, AxisType.Explicit):
    mesh = jax.make_mesh((4,), ("d",), axis_types=(kind,))
    rows = sharded(x, mesh, "d"), sharded(groups, mesh, "d")
    np.testing.assert_allclose(evidence(*rows), want, rtol=1e-12)
    compiled = jax.jit(evidence).lower(*rows).compile()
    np.testing.assert_allclose(compiled(*rows), want, rtol=1e-12)
    exchanges = re.findall(r"= (.*?) (?:all-\\w+|all-to-all|collective-permute)(?:-start)?\\(", compiled.as_text())
    sizes = [int(size) for exchange in exchanges for size in re.findall(r"[\\[,](\\d+)[\\],]", exchange)]
    assert exchanges and max(sizes) <= 32, exchanges

    by_column = start.update(sharded(table, mesh, None, "d")).log_evidence()
    np.testing.assert_allclose(by_column, start.update(table).log_evidence(), rtol=1e-12)
    assert len(by_column.addressable_shards[0].data) == 2
"""

PROCESSES = """
jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1])
mesh = jax.make_mesh((2,), ("d",))
found = evidence(sharded(x, mesh, "d"), sharded(groups, mesh, "d"))
np.testing.assert_allclose(found, evidence(x, groups), rtol=1e-12)
"""


def launch(program, devices, *arguments):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    return subprocess.Popen([sys.executable, "-c", SETUP + program, *arguments], env=environment)


def finish(*processes):
    try:
        return [process.wait(240) for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.mark.slow
def test_only_statistics_cross_between_devices():
    assert finish(launch(DEVICES, 4)) == [0]


def test_two_processes_on_loopback():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    assert finish(*(launch(PROCESSES, 1, address, rank) for rank in "01")) == [0, 0]
