"""Data as people hold it, and errors that say what is wrong with it."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import expfam as ef

COUNTS = np.array([3, 0, 7, 2])
COIN = ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1))


def read_only():
    frozen = COUNTS.copy()
    frozen.flags.writeable = False
    return frozen


HELD = {
    "list": lambda: COUNTS.tolist(),
    "tuple": lambda: tuple(COUNTS.tolist()),
    "uint8": lambda: COUNTS.astype(np.uint8),
    "float32": lambda: COUNTS.astype(np.float32),
    "big-endian": lambda: COUNTS.astype(">f8"),
    "read-only": read_only,
    "strided": lambda: np.repeat(COUNTS, 2)[::2],
    "jax": lambda: jnp.asarray(COUNTS),
    "masked": lambda: np.ma.array([3, 0, -5, 7, 2], mask=[0, 0, 1, 0, 0]),
    "pandas": lambda: pd.Series(COUNTS, index=[9, 2, 7, 0]),
    "nullable": lambda: pd.Series(COUNTS, dtype="Int64"),
    "polars": lambda: pl.Series(COUNTS),
    "arrow": lambda: pa.array(COUNTS),
    "range and chunks": lambda: iter([[3, 0], [], range(7, 8), np.array([2])]),
}


@pytest.mark.parametrize("kind", HELD)
def test_any_container_gives_the_clean_answer(kind):
    statistics = ef.Poisson.summarize(HELD[kind]())
    assert (statistics.count, statistics.total) == (4, 12)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"arm": pd.Categorical(["b", "a", "b", None]), "won": pd.array([True, False, True, None])}),
        pl.DataFrame({"arm": ["b", "a", "b", None], "won": [True, False, True, None]}),
    ],
    ids=["pandas", "polars"],
)
def test_frames_with_labels_and_gaps(frame):
    model = COIN.update(frame["won"], groups=frame["arm"], levels=["b", "a"], where=[True, True, True, False])
    assert_array_equal([model.posterior.alpha, model.posterior.beta], [[3, 1], [1, 2]])
    with pytest.raises(ValueError, match=r"x\[3\] is nan"):
        COIN.update(frame["won"])


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 0, 2], {}, r"x\[2\] is 2.*support of Bernoulli.*where="),
        ([[1, 0], [0.5, 1]], {}, r"x\[1, 0\] is 0.5"),
        ([1, 0], {"weights": [1, -3]}, r"weights\[1\] is -3"),
        ([1, 0], {"weights": [1, np.nan]}, r"weights\[1\] is nan"),
        ([1, 0], {"weights": [1, 1, 1]}, r"weights has shape \(3,\), but x has 2 rows"),
        ([1, 0], {"where": [1, 0.5]}, r"where\[1\] is 0.5"),
        ([1, 0], {"groups": [0, 2], "num_groups": 2}, r"groups\[1\] is 2"),
        ([1, 0], {"groups": [0.5, 1], "num_groups": 2}, r"groups\[0\] is 0.5"),
        ([1, 0], {"groups": ["a", "c"], "levels": ["a", "b"]}, r"groups\[1\] is 'c'"),
        ([1, 0], {"groups": ["a", "c"]}, "levels="),
        ([1, 0], {"wieghts": [1, 1]}, "wieghts is not a parameter"),
        (["1", "0"], {}, "array of numbers"),
        (1, {}, "observe"),
        (iter([[1, 0], [1, 3]]), {}, r"in chunk 1: x\[1\] is 3"),
    ],
)
def test_bad_data_is_named(x, options, message):
    with pytest.raises(ValueError, match=message):
        COIN.update(x, **options)


def test_a_bad_row_deep_in_long_data_is_named():
    x = np.ones(300_001)
    x[299_990] = 0
    with pytest.raises(ValueError, match=r"x\[299990\] is 0.*finite φ"):
        ef.Gamma.fit(x)


def test_a_count_above_its_own_trials_is_named():
    with pytest.raises(ValueError, match=r"x\[1\] is 5"):
        ef.Binomial.summarize([5, 5], total_count=[6, 4])


def test_bad_data_under_jit_spoils_only_its_group():
    def means(x, groups):
        return COIN.update(x, groups=groups, num_groups=3).posterior.mean()

    means = jax.jit(means)
    assert_allclose(means(np.array([1, 7, 0]), np.array([0, 1, 2])), [2 / 3, np.nan, 1 / 3])
    assert np.isnan(means(np.array([1, 1, 0]), np.array([0, 3, 2]))).all()


def test_hidden_nan_reaches_neither_value_nor_gradient():
    x = jnp.array([1.0, jnp.nan, 3.0])
    value, slope = jax.value_and_grad(lambda x: ef.Normal.fit(x, where=x == x).scale)(x)
    assert_allclose([value, *slope], [1, -0.5, 0, 0.5])


@pytest.mark.parametrize("traced", [False, True])
def test_blocks_cover_every_row_once(traced):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(1e9, 1, 600_004)[1:], rng.uniform(size=600_003)

    def fit(x, weights):
        return ef.Normal.fit(x, weights=weights)

    found = (jax.jit(fit) if traced else fit)(x, weights)
    mean = np.average(x - 1e9, weights=weights)
    assert_allclose(found.loc, 1e9 + mean, rtol=1e-15)
    assert_allclose(found.scale**2, np.average((x - 1e9 - mean) ** 2, weights=weights), rtol=1e-12)


def test_float32_rows_are_summed_exactly():
    x = np.broadcast_to(np.float32(0.1), (2**25 + 1,))
    assert_allclose(ef.Exponential.summarize(x).total, len(x) * float(x[0]), rtol=1e-14)


def test_many_lengths_share_few_compilations():
    compiled = []

    def listen(event, duration, **_):
        compiled.extend([event] if event.endswith("jaxpr_to_mlir_module_duration") else [])

    model = ef.Conjugate(ef.Exponential, ef.Gamma(1.0, 1.0))
    jax.monitoring.register_event_duration_secs_listener(listen)
    for length in range(1, 3000, 10):
        model = model.update(np.ones(length))
    jax.monitoring.unregister_event_duration_listener(listen)
    assert 1 <= len(compiled) <= 20
    assert model.statistics.count == sum(range(1, 3000, 10))


def test_parquet_batches_and_memory_maps(tmp_path, capsys):
    rng = np.random.default_rng(1)
    won, arm = rng.uniform(size=1000) < 0.3, rng.choice(["a", "b"], 1000)
    pq.write_table(pa.table({"arm": arm, "won": won}), tmp_path / "trial.parquet")
    with pq.ParquetFile(tmp_path / "trial.parquet") as file:
        model = COIN.update(file.iter_batches(300), groups="arm", levels=["a", "b"], progress=True)
    assert_array_equal(model.statistics.total, [won[arm == "a"].sum(), won[arm == "b"].sum()])
    assert "chunk" in capsys.readouterr().err
    np.save(tmp_path / "won.npy", won)
    assert COIN.update(np.load(tmp_path / "won.npy", mmap_mode="r")).statistics.total == won.sum()


def test_chunks_carry_their_own_options():
    chunks = ({"x": [k], "total_count": [10 * k], "groups": [k - 1]} for k in (1, 2))
    model = ef.Conjugate(ef.Binomial, ef.Beta(1, 1)).update(chunks, num_groups=2)
    assert_array_equal(model.posterior.beta, [10, 19])
    with pytest.raises(ValueError, match="num_groups"):
        COIN.update(iter([{"x": [1], "groups": [0]}]))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float16])
def test_group_codes_narrower_than_the_number_of_groups(dtype):
    counts = COIN.update([1, 0, 1], groups=np.array([0, 100, 100], dtype), num_groups=300).statistics.count
    assert_array_equal(counts, np.bincount([0, 100, 100], minlength=300))


@pytest.mark.parametrize("options", [{}, {"groups": [0, 0]}, {"weights": [1.0, 2.0]}])
def test_events_without_exposure_are_refused_even_if_no_evidence_is_read(options):
    model = ef.Conjugate(ef.Poisson, ef.Gamma(1.0, 1.0), batch_shape=(1,) if "groups" in options else ())

    def shape(x):
        return model.update(x, exposure=[1.0, 0.0], **options).posterior.concentration

    assert jax.jit(shape)(np.array([3.0, 0.0])) == 4
    assert np.isnan(jax.jit(shape)(np.array([3.0, 2.0])))
    with pytest.raises(ValueError, match=r"x\[1\] is 2"):
        shape([3, 2])
