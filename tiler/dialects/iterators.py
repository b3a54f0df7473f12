"""The `{indexing_maps = [...], iterator_types = [...]}` that heads `linalg.generic` and `vector.contract`."""

from __future__ import annotations

from dataclasses import replace

from tiler.ir import PARALLEL, REDUCTION, ArrayAttr, Attribute, Op, StringAttr, kinds


def iterator_list(dialect: str) -> kinds.Kind[tuple[str, ...]]:
    """The generic form lists the dialect's enum, and the custom form strings."""
    enum = kinds.dialect_enum(f"{dialect}.iterator_type", (PARALLEL, REDUCTION))

    def decode(given: Attribute) -> str:
        return enum.normalize(given.value) if isinstance(given, StringAttr) else enum.decode(given)

    return kinds.list_of(replace(enum, decode=decode))


def traits_of(op: Op) -> dict[str, Attribute]:
    """The declared attributes, as the custom form writes them."""
    traits = {key: value for key, value in sorted(op.all_attributes().items()) if key in op.properties}
    return traits | {"iterator_types": ArrayAttr(tuple(map(StringAttr, op.properties["iterator_types"])))}
