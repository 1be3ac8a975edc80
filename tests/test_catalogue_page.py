"""The catalogue page lists every public distribution and every pair, as the code declares them."""

import inspect
import re
from pathlib import Path

import jax
import pytest

import expfam as ef
from expfam.bayes.pair import PAIRS, call

PAGE = (Path(__file__).parents[1] / "docs" / "catalogue.md").read_text(encoding="utf-8")
FAMILY_TABLES, LAW_TABLE, PAIR_TABLE = re.split(r"^## .*", PAGE, flags=re.M)[1:]
PUBLIC = {
    name: law
    for name, law in vars(ef).items()
    if inspect.isclass(law) and issubclass(law, ef.Distribution) and law not in (ef.Distribution, ef.ExponentialFamily)
}
# Other tests declare pairs for families of their own, and `independent` inherits some.
DECLARED = {
    (pair.likelihood.__name__, pair.prior.__name__): pair
    for pair in PAIRS.values()
    if PUBLIC.get(pair.likelihood.__name__) is pair.likelihood and pair.link.__module__.startswith("expfam.bayes.pairs")
}
PAIR_ROWS = {
    (likelihood, prior): (re.findall(r"\w+", known), predictive)
    for likelihood, prior, known, predictive in re.findall(
        r"^\| `(\w+)` \| `(\w+)` \|[^|]+\|([^|]+)\| `(\w+)` \|$", PAIR_TABLE, re.M
    )
}


def constructors(text):
    return dict(re.findall(r"^\| `(\w+)\(([^`]*)\)`", text, re.M))


def test_every_distribution_is_in_the_right_table():
    families = {name for name, law in PUBLIC.items() if issubclass(law, ef.ExponentialFamily)}
    assert constructors(FAMILY_TABLES).keys() == families
    assert constructors(LAW_TABLE).keys() == PUBLIC.keys() - families


@pytest.mark.parametrize("name", [name for name, law in PUBLIC.items() if name != "Mixture"])
def test_constructor_is_as_declared(name):
    declared = [
        " or ".join([keyword, *p.form.alternatives]) + "*" * p.known for keyword, p in PUBLIC[name]._parameters.items()
    ]
    assert re.sub(r"=\d+", "", constructors(PAGE)[name]) == ", ".join(declared)


def test_every_pair_is_listed():
    assert PAIR_ROWS.keys() == DECLARED.keys()


@pytest.mark.parametrize("names", DECLARED, ids="-".join)
def test_pair_is_as_declared(names):
    pair = DECLARED[names]
    predictive = jax.eval_shape(lambda: call(pair.predictive, pair.prior._template(2), pair.likelihood._template(2)))
    assert PAIR_ROWS[names] == (pair.known, type(predictive).__name__)
