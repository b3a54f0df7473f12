"""Named ops that sum products: matmul and its relatives."""

from __future__ import annotations

from tiler.dialects.linalg.formula import Formula
from tiler.dialects.linalg.named import Casting, Named, declare
from tiler.ir import PARALLEL, REDUCTION, AffineMap, kinds
from tiler.ir.fields import optional_attribute


class Contraction(Casting):
    """`maps`, if given, transposes or broadcasts the operands."""

    maps = optional_attribute(kinds.list_of(kinds.AFFINE_MAP), key="indexing_maps")
    leading = ("indexing_maps",)

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        return self.maps or super().indexing_maps

    def verify_signature(self) -> None:
        super().verify_signature()
        self.require(len(self.indexing_maps) == 3, "needs 3 indexing maps")
        for each in self.indexing_maps:
            self.require(each.is_projected_permutation, f"needs maps that only pick and reorder loops, not {each}")


class MatmulLike(Contraction):
    """Its loops keep their names and their roles, whatever the maps."""

    @property
    def loop_names(self) -> tuple[str, ...]:
        return self.formula.loops

    def complete(self) -> None:
        if self.maps == self.formula.maps(0):
            self.set(maps=None)
        super().complete()

    def verify_signature(self) -> None:
        super().verify_signature()
        for operand, given, usual in zip(self.formula.operands, self.maps or (), self.formula.maps(0)):
            loops = ", ".join(self.loop_names[loop] for loop in sorted(usual.used_dims))
            self.require(given.used_dims <= usual.used_dims, f"may index {operand} only by the loops {loops}")


class Matmul(MatmulLike, name="linalg.matmul"):
    formula = Formula("C[i, j] += A[i, k] * B[k, j]")


class BatchMatmul(MatmulLike, name="linalg.batch_matmul"):
    formula = Formula("C[b, i, j] += A[b, i, k] * B[b, k, j]")


class BatchReduceMatmul(MatmulLike, name="linalg.batch_reduce_matmul"):
    formula = Formula("C[i, j] += A[b, i, k] * B[b, k, j]", loops="b, i, j, k")


class Contract(Contraction, name="linalg.contract"):
    formula = Formula("C[...] += A[...] * B[...]")

    @property
    def iterator_types(self) -> tuple[str, ...]:
        output = self.indexing_maps[-1]
        return tuple(PARALLEL if loop in output.used_dims else REDUCTION for loop in range(output.dims))

    def verify_signature(self) -> None:
        self.require(self.maps, "needs its indexing_maps")
        super().verify_signature()
        left, right, output = (each.used_dims for each in self.indexing_maps)
        self.require((left & right) - output, "needs a loop that indexes both inputs and not the output")
        self.require(left ^ right <= output, "cannot reduce a loop that indexes only one input")


class Matvec(Named, name="linalg.matvec"):
    formula = Formula("y[i] += A[i, k] * x[k]")


_ZERO_POINTS = "A, B, a_zero, b_zero"

declare("linalg.vecmat", Formula("y[j] += x[k] * A[k, j]"))
declare("linalg.dot", Formula("z[()] += x[k] * y[k]"))
declare("linalg.batch_matvec", Formula("y[b, i] += A[b, i, k] * x[b, k]"))
declare("linalg.batch_vecmat", Formula("y[b, j] += x[b, k] * A[b, k, j]"))
declare(
    "linalg.mmt4d",
    Formula("C[i, j, ii, jj] += A[i, k, ii, kk] * B[j, k, jj, kk]", loops="i, j, k, ii, jj, kk"),
)
declare(
    "linalg.batch_mmt4d",
    Formula("C[b, i, j, ii, jj] += A[b, i, k, ii, kk] * B[b, j, k, jj, kk]", loops="b, i, j, k, ii, jj, kk"),
)
declare(
    "linalg.quantized_matmul",
    Formula("C[i, j] += (A[i, k] - a_zero) * (B[k, j] - b_zero)", inputs=_ZERO_POINTS),
)
declare(
    "linalg.quantized_batch_matmul",
    Formula("C[b, i, j] += (A[b, i, k] - a_zero) * (B[b, k, j] - b_zero)", inputs=_ZERO_POINTS),
)
