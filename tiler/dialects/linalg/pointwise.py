"""Named ops that work element by element, at any rank."""

from __future__ import annotations

from tiler.dialects.linalg import scalar
from tiler.dialects.linalg.formula import Formula
from tiler.dialects.linalg.named import Casting, Named, declare
from tiler.dialects.linalg.structured import Yield
from tiler.ir import PARALLEL, AffineMap, Block, Rewriter, kinds
from tiler.ir.fields import attribute, optional_attribute

_ARGUMENTS = ("A[...]", "B[...]", "C[...]")
_FORMULAS = {
    function: Formula(f"out[...] = {function}({', '.join(_ARGUMENTS[:arity])})")
    for function, arity in scalar.ARITY.items()
}
_KINDS = {f"{function}_signed" if function in ("max", "min") else function: function for function in _FORMULAS}


class Fill(Named, name="linalg.fill"):
    formula = Formula("out[...] = value")

    def verify_signature(self) -> None:
        super().verify_signature()
        given, element = self.inputs[0].type, self.elements[-1]
        self.require(given == element, lambda: f"needs a scalar of type {element} to fill with, not {given}")


class Copy(Casting, name="linalg.copy"):
    formula = Formula("out[...] = source[...]")


class FillRandom(Named, name="linalg.fill_rng_2d"):
    """Two rounds of a linear congruential generator over the indices, scaled to lie between `low` and `high`."""

    _ROUND = "({} + {}) * i32(1103515245) + i32(12345)"
    _NOISE = _ROUND.format("i32(j)", f"({_ROUND.format('i32(i)', 'seed')})")
    formula = Formula(
        f"out[i, j] = (f64(2147483647) + f64({_NOISE})) * ((high - low) * 2.3283064e-10) + low",
        inputs="low, high, seed",
    )
    converts = False

    def build_body(self) -> Block:
        body = super().build_body()
        body.remove(ending := body.terminator)
        (value,) = ending.operands
        ending.set_operands(())
        at = Rewriter().at_end(body)
        at.insert(Yield(values=[scalar.convert(at, value, self.elements[-1])]))
        return body


class Elementwise(Named, name="linalg.elementwise"):
    kind = attribute(kinds.dialect_enum("linalg.elementwise_kind", tuple(_KINDS)))
    maps = optional_attribute(kinds.list_of(kinds.AFFINE_MAP), key="indexing_maps")
    leading = ("kind", "indexing_maps")
    converts = False

    @property
    def declaration(self) -> Formula:
        self.require(self.kind, "needs a kind, such as kind=#linalg.elementwise_kind<add>")
        return _FORMULAS[_KINDS[self.kind]]

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        return self.maps or super().indexing_maps

    @property
    def iterator_types(self) -> tuple[str, ...]:
        return (PARALLEL,) * self.outputs[0].rank


for _function, _formula in _FORMULAS.items():
    if _function not in ("max_unsigned", "min_unsigned"):
        declare(f"linalg.{_function}", _formula, converts=False)
