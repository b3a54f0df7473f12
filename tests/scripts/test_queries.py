"""`match` and the other queries, from Python."""

import pytest

import tiler


@pytest.fixture(scope="module")
def s():
    start = tiler.Schedule(tiler.kernels.matmul_bias_relu(7, 5, 3))
    return start.annotate("linalg.matmul", "cost", {"flops": [1.5, 2], "unit": "G"}).tile_to_for(
        "linalg.matmul", [4, 2]
    )


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"name": "scf.for"}, "scf.for (j0), scf.for (i0)"),
        ({"name": ("func.func", "linalg.matmul")}, "linalg.matmul, func.func"),
        ({"attributes": "relu"}, "linalg.generic"),
        ({"attributes": {"relu": True}}, "linalg.generic"),
        ({"attributes": {"cost": {"flops": [1.5, 2], "unit": "G"}}}, "linalg.matmul"),
        ({"attributes": {"iterator_types": ["parallel", "parallel"]}}, "linalg.generic, linalg.generic"),
        ({"interface": "LinalgOp", "inside": "scf.for"}, "linalg.matmul"),
        ({"interface": "LoopLikeInterface", "result_type": "tensor<7x5xf32>"}, "scf.for (j0), scf.for (i0)"),
    ],
)
def test_filters(s, filters, expected):
    handle = s.match(**filters)
    assert repr(handle) == f"<handle to {expected}>"
    labelled = s.annotate(handle, "found")
    assert s._lineage()[0].apply_script(labelled.to_script()).to_mlir() == labelled.to_mlir()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda s: s.match("linalg.matmull"), "Did you mean linalg.matmul"),
        (lambda s: s.match("matmul"), "Did you mean linalg.matmul"),
        (lambda s: s.match(attributes="rellu"), "Did you mean relu"),
        (lambda s: s.match("linalg.generic", inside=s.loops[0]), "no op fits"),
        (lambda s: s.match(3), "needs a str"),
        (lambda s: s.match(attributes=[3]), "needs a str"),
        (lambda s: s.match(interface=["x"]), "Use one of LinalgOp"),
        (lambda s: s.match("scf.for", inside=3), "needs a handle"),
        (lambda s: s.match("scf.for")[2], "holds 2 ops"),
        (lambda s: s.select(s.tiled, "scf.for"), "holds no op named"),
        (lambda s: s.merge_handles([]), "list of handles"),
        (lambda s: s.merge_handles([s.tiled, s.param_constant(1)]), "of one kind"),
        (lambda s: s.get_parent_op(s.tiled, "scf.forall"), "innermost first: scf.for, scf.for, func.func"),
        (lambda s: s.get_parent_op(s.tiled, nth_parent=0), "nth_parent cannot be 0"),
        (lambda s: s.get_producer_of_operand(s.tiled, 3), "has 3 operands"),
        (lambda s: s.get_operand(s.tiled, [2, -1]), "twice"),
        (lambda s: s.get_result(s.tiled), "is_all"),
        (lambda s: s.get_defining_op(s.tiled), "handle to values"),
        (lambda s: s.num_associations(3), "needs a handle"),
        (lambda s: s.annotate(s.tiled, "x", object()), "cannot be an attribute"),
        (lambda s: s.annotate(s.tiled, ""), "needs a name"),
        (lambda s: s.annotate("linalg.generic", "indexing_maps", 3), "does not use itself"),
    ],
)
def test_mistakes_are_explained(s, ask, message):
    with pytest.raises(tiler.TransformError, match=message):
        ask(s)
