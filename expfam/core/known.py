"""Known values as a batch of their own, so that they broadcast against members, statistics and models."""

from typing import Any, Self

from expfam.core.arrays import as_array, shape_of
from expfam.core.batched import Batched
from expfam.core.parameters import check_rank, hold_all
from expfam.core.parametrized import Parametrized, answer_dtype


class Known(Batched):
    """Some of a family's parameters, checked and held as the family holds them."""

    @classmethod
    def of(cls, family: type[Parametrized], values: dict[str, Any]) -> Self:
        values = {keyword: as_array(value, keyword) for keyword, value in values.items() if value is not None}
        for keyword, value in values.items():
            check_rank(keyword, value, family._declared(keyword).rank)
        keywords = tuple((keyword, family._keywords[keyword]) for keyword in values)
        return cls._assemble(hold_all(keywords, list(values.values())), family)

    @property
    def _batch_rank(self) -> int:
        for name, held in self._parts.items():
            leaf = held[0] if isinstance(held, tuple) else held
            return len(shape_of(leaf)) - self._static._parameters[name].rank
        return 0

    @property
    def _dtype(self) -> Any:
        declared = self._static._parameters
        return answer_dtype([held for name, held in self._parts.items() if not declared[name].form.domain.discrete])
