"""The parameters of the steps and queries: each is explained, none is ignored, and no value gives a traceback."""

import inspect

import pytest

import tiler
from step_cases import CASES, MATMUL, layers, matmul, tiled
from support import mlir_transform
from tiler.schedule.declare import DECLARATIONS

QUERIES = {
    "get_consumers_of_result": lambda s: {"target": MATMUL, "result_number": 0},
    "get_defining_op": lambda s: {"value": s.get_result(MATMUL, [0])},
    "get_operand": lambda s: {"target": MATMUL, "positions": [0]},
    "get_parent_op": lambda s: {"target": MATMUL},
    "get_producer_of_operand": lambda s: {"target": MATMUL, "operand_number": 0},
    "get_result": lambda s: {"target": MATMUL, "positions": [0]},
    "get_type": lambda s: {"value": s.get_result(MATMUL, [0])},
    "match": lambda s: {"name": MATMUL},
    "merge_handles": lambda s: {"handles": s.loops},
    "num_associations": lambda s: {"handle": s.tiled},
    "param_constant": lambda s: {"value": 4},
    "select": lambda s: {"target": MATMUL, "op_name": MATMUL},
}


def good_call(name):
    """A schedule, and arguments with which the method works on it."""
    if name in QUERIES:
        schedule = tiled(2, 5)
        return schedule, QUERIES[name](schedule)
    schedule = CASES[name]()
    while schedule.history[-1].name != name:
        schedule = schedule.parent
    return schedule.parent, schedule.history[-1]._call.arguments


def odd_values(schedule, huge=10**400):
    function = schedule.match("func.func")
    handles = [
        function,
        schedule.get_operand(schedule.match(), is_all=True)[0],
        schedule.param_constant("text"),
        schedule.get_parent_op(function, "scf.for", allow_empty_results=True),
    ]
    scalars = [None, "text", 2.5, -1, 2**61, huge, object(), *handles]
    return [*scalars, *([each] for each in scalars), *({"i": each} for each in scalars[:5]), {None: 1}, [[{}]], {2}]


@pytest.mark.parametrize("name", sorted(DECLARATIONS))
def test_no_argument_gives_a_traceback(name):
    schedule, arguments = good_call(name)
    method, failures = getattr(schedule, name), []
    method(**arguments)
    values = odd_values(schedule, huge=10**5000)  # too long for Python to print
    for parameter in list(DECLARATIONS[name].signature.parameters)[1:]:
        for number, value in enumerate(values):
            try:
                made = method(**arguments | {parameter: value})
                if isinstance(made, tiler.Schedule):
                    tiler.parse(made.to_mlir())
            except (tiler.ParseError, tiler.VerifyError) as error:
                failures.append(f"{parameter}=values[{number}] gives invalid IR: {error}")
            except tiler.TilerError:
                pass
            except Exception as error:
                failures.append(f"{parameter}=values[{number}]: {error!r}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("name", ["check", "simulate", "costs", "benchmark", "with_inputs", "apply_script", "save"])
def test_no_argument_of_another_method_gives_a_traceback(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    schedule = matmul(2, 2, 2)
    good = {"simulate": {"cache": tiler.Cache(size=1024)}, "benchmark": {"repeats": 1}, "save": {"path": "a.mlir"}}
    shapes = [(2, 2)] * 3 if name == "with_inputs" else []
    method, failures = getattr(schedule, name), []
    for parameter in inspect.signature(method).parameters:
        for number, value in enumerate(odd_values(schedule)):
            try:
                if parameter == "arrays_or_shapes":
                    method(value, *shapes[1:])
                else:
                    method(*shapes, **good.get(name, {}) | {parameter: value})
            except tiler.TilerError:
                pass
            except Exception as error:
                failures.append(f"{parameter}=values[{number}]: {error!r}")
    assert not failures, "\n".join(failures)


def test_each_docstring_explains_every_parameter():
    unexplained = [
        f"{name}({parameter})"
        for name, method in inspect.getmembers(tiler.Schedule, inspect.isfunction)
        if not name.startswith("_")
        for parameter in list(inspect.signature(method).parameters)[1:]
        if f"`{parameter}" not in method.__doc__.partition(">>>")[0]
    ]
    assert unexplained == []


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda: matmul().tile_to_forall(MATMUL, {"k": 2}, unsafe="no"), "unsafe must be True or False"),
        (lambda: matmul().tile_to_for(MATMUL, {"i": 2, 0: 3}), "names a loop twice"),
        (lambda: matmul().tile_to_forall(MATMUL, [2], mapping=0), "one processor for each"),
        (lambda: matmul().annotate(MATMUL, "sizes", range(10**12)), "past tiler's limit"),
        (lambda: matmul().pad(MATMUL, [4], nofold_flags=[0, 0, 0, 1]), "has 4 flags"),
        (lambda: matmul().one_shot_bufferize(layout="IdentityLayoutMap"), "bufferize_function_boundaries=True"),
        (lambda: matmul().split_reduction(MATMUL, 3, inner_parallel=True, use_scaling_algorithm=True), "Leave out"),
        (lambda: matmul().get_operand(MATMUL, is_all=True, is_inverted=True), "leaves no others"),
        (lambda: tiled(4, buffers=True).promote(MATMUL, mapping=["private"], memory_space=3), "Leave out"),
        (lambda: tiled(4, buffers=True).promote(MATMUL, use_full_tile_buffers=["no"]), "True or False"),
    ],
)
def test_an_argument_is_refused_rather_than_misread(step, message):
    with pytest.raises(tiler.TransformError, match=message):
        step()


def test_the_history_says_which_option_only_goes_into_the_script():
    (step,) = matmul().pad(MATMUL, [4], transpose_paddings=[[1, 0]]).history
    assert "transpose_paddings changes nothing here" in str(step)


def test_a_long_list_is_kept_whole():
    s = matmul()
    assert len(s.merge_handles([s.match(MATMUL)] * 10_001)) == 10_001


@pytest.mark.parametrize("name", sorted(name for name, each in DECLARATIONS.items() if each.changes))
def test_a_handle_that_lists_its_ops_twice_does_the_step_once(name):
    schedule, arguments = good_call(name)
    target = arguments.get("target") or schedule.match("func.func")
    once = getattr(schedule, name)(**arguments | {"target": target})
    twice = getattr(schedule, name)(**arguments | {"target": schedule.merge_handles([target, target])})
    assert twice.to_mlir() == once.to_mlir()


def test_no_script_consumes_a_handle_that_lists_an_op_twice():
    s = matmul()
    with pytest.raises(tiler.TransformError, match="lists an op twice"):
        s.tile_to_for(s.merge_handles([s.match(MATMUL)] * 2), [2]).to_script()
    distinct = s.merge_handles([s.match(MATMUL)] * 2, deduplicate=True)
    assert "scf.for" in mlir_transform(s.tile_to_for(distinct, [2]).to_script(payload=True))


def test_no_script_packs_two_ops_alike_that_need_different_sizes():
    s = layers()
    packed = s.pack(s.merge_handles([s.match(MATMUL), s.match(attributes="relu")]), {"j": 5})
    packed.check()
    with pytest.raises(tiler.TransformError, match="different options"):
        packed.to_script()
