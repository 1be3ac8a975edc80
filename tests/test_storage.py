"""Saving and loading, and files that must be refused."""

import json
import pickle
from pathlib import Path

import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import expfam as ef
from tests.own_family import Gaps
from tests.registry import LAWS

X = np.array([[0.5, 1.5], [2.0, 0.25], [1.0, 3.0], [0.75, 2.5]])


def models():
    """Models with no data, each with arguments for `update`. The file of format 1 holds them after one."""
    waits = (X[:, 0],)
    return {
        "batched": (ef.Conjugate(ef.Normal, ef.NormalGamma(1.0, 2.0, 3.0, 4.0), batch_shape=2), (X,)),
        "known": (ef.Conjugate(ef.Binomial, ef.Beta(np.float32(2), 3), total_count=5), ([1, 4],)),
        "matrix": (ef.Conjugate(ef.MultivariateNormal, ef.NormalInverseWishart([0, 0], 1, 4, np.eye(2))), (X,)),
        "independent": (ef.Conjugate(ef.independent(ef.Exponential), ef.Gamma([1.0, 2.0], 1.0)), (X,)),
        "mixture": (ef.Conjugate(ef.Exponential, ef.Mixture([0.3, 0.7], ef.Gamma([1.0, 5.0], 2.0))), waits),
        "jeffreys": (ef.Conjugate(ef.Exponential, ef.Jeffreys()), waits),
        "own family": (ef.Conjugate(Gaps, ef.NaturalPrior(2.0, 3.0)), waits),
        "regression": (
            ef.LinearRegression(ef.MultivariateNormalInverseGamma([0, 0], np.eye(2), 2, 2)),
            (X, X[:, 0] ** 2),
        ),
    }


def assert_identical(a, b):
    chex.assert_trees_all_equal_structs(a, b)
    chex.assert_trees_all_equal(jax.tree.leaves(a), jax.tree.leaves(b))
    assert list(map(jax.typeof, jax.tree.leaves(a))) == list(map(jax.typeof, jax.tree.leaves(b)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.npz"


def test_every_law_comes_back_identical(path):
    laws = {name: law.make(law.draw(np.random.default_rng(0))) for name, law in LAWS.items()}
    ef.save(path, laws)
    assert_identical(ef.load(path), laws)
    assert_identical(pickle.loads(pickle.dumps(laws)), laws)


@pytest.mark.xdist_group("storage")
@pytest.mark.parametrize("name", models())
def test_a_reloaded_model_goes_on_bit_for_bit(name, path):
    model, data = models()[name]
    model = model.update(*data)
    ef.save(path, model)
    for again in (ef.load(path, Gaps), pickle.loads(pickle.dumps(model))):
        assert_identical(again.update(*data), model.update(*data))


@pytest.mark.xdist_group("storage")
def test_format_1_still_opens():
    saved = ef.load(Path(__file__).parent / "formats" / "1.npz", Gaps)
    for name, (model, data) in models().items():
        chex.assert_trees_all_close(
            saved[name].update(*data), model.update(*data).update(*data), rtol=1e-12, atol=1e-12
        )
    assert_allclose(saved["batched"].posterior.kappa, [6, 6])


def test_a_users_class_must_be_passed(path):
    ef.save(path, Gaps(2.0))
    with pytest.raises(ValueError, match=r"Gaps.*pass that class"):
        ef.load(path)


def test_a_function_is_refused_and_the_old_file_kept(path):
    ef.save(path, ef.Poisson(3.0))
    holders = (
        ef.NaturalPrior(1.0, 1.0, log_base_measure=lambda theta: theta),
        ef.maximum_entropy(lambda x: x, 2.0, [1, 2, 4]),
    )
    for holder in holders:
        with pytest.raises(ValueError, match="function"):
            ef.save(path, holder)
    assert ef.load(path).rate == 3
    assert list(path.parent.iterdir()) == [path]


def test_labels_go_along_and_nothing_unreadable_is_written(path):
    labels = {"levels": list(np.unique(["b", "a"])), np.int64(1): 2}
    ef.save(path, labels)
    path.chmod(0o600)
    with pytest.raises(ValueError, match="tolist"):
        ef.save(path, {"levels": np.array(["a", "b"], object)})
    assert ef.load(path) == {"levels": ["a", "b"], 1: 2}
    ef.save(path, labels)
    assert path.stat().st_mode & 0o777 == 0o600


def test_files_that_are_cut_foreign_or_newer(path):
    ef.save(path, ef.Poisson([3.0, 4.0]))
    whole = path.read_bytes()
    for length in (0, 2, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut short"):
            ef.load(path)
    path.write_text("rate,3\n")
    with pytest.raises(ValueError, match="not an expfam file"):
        ef.load(path)
    np.savez(path, rate=3.0)
    with pytest.raises(ValueError, match="not an expfam file"):
        ef.load(path)
    np.savez(path, expfam=np.frombuffer(json.dumps({"version": 2}).encode(), np.uint8))
    with pytest.raises(ValueError, match="newer"):
        ef.load(path)
