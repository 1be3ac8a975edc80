"""Turns on JAX's 64-bit mode, unless the environment has chosen. It is imported before all else."""

import os

import jax

if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)
