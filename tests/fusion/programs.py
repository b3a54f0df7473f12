"""Small programs, and the checks that every fusion, reduction, splitting and padding step must pass."""

import numpy as np

import tiler
from support import assert_same_outputs, loop_outline, mlir_run, mlir_transform, outputs_of, random_arguments


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def generic(result, loops, inputs, outputs, body, tag=""):
    """`loops` is like "i j k+", where + marks a reduction. Each operand is (name, type, subscripts).

    The body calls the inputs %x0, %x1, ... and the outputs %y0, %y1, ...; its last line is what it yields.
    """
    names = ", ".join(loops.replace("+", "").split())
    maps = ", ".join(f"affine_map<({names}) -> ({subscripts})>" for _, _, subscripts in (*inputs, *outputs))
    kinds = ", ".join('"reduction"' if "+" in loop else '"parallel"' for loop in loops.split())

    def typed(operands):
        return f"{', '.join(each[0] for each in operands)} : {', '.join(each[1] for each in operands)}"

    def elements(operands):
        return [type_[len("tensor<") : -1].split("x")[-1] for _, type_, _ in operands]

    arguments = [f"%x{n}: {e}" for n, e in enumerate(elements(inputs))]
    arguments += [f"%y{n}: {e}" for n, e in enumerate(elements(outputs))]
    *lines, yielded = body.split(";")
    return (
        f"{result} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
        f"ins({typed(inputs)}) outs({typed(outputs)}) {f'attrs = {{{tag}}}' if tag else ''} {{\n"
        f"^bb0({', '.join(arguments)}):\n" + "\n".join(lines) + f"\nlinalg.yield {yielded} : "
        f"{', '.join(elements(outputs))}\n}} -> ({', '.join(each[1] for each in outputs)})\n"
    )


def program(arguments, body, results):
    """`arguments` and `results` map names to types."""
    signature = ", ".join(f"{name}: {type_}" for name, type_ in arguments.items())
    types = ", ".join(results.values())
    text = f"func.func @f({signature}) -> ({types}) {{\n{body}\nreturn {', '.join(results)} : {types}\n}}"
    return tiler.Schedule(tiler.parse(text))


def matmul(m, n, k, fill=None):
    a, b, c = tensor([m, k]), tensor([k, n]), tensor([m, n])
    body = (
        ""
        if fill is None
        else f"%v = arith.constant {fill} : f32\n%Z = linalg.fill ins(%v : f32) outs(%C : {c}) -> {c}\n"
    )
    body += f"%R = linalg.matmul ins(%A, %B : {a}, {b}) outs({'%C' if fill is None else '%Z'} : {c}) -> {c}"
    return program({"%A": a, "%B": b, "%C": c}, body, {"%R": c})


def row_reduction(body, rows=5, columns=12, element="f32", before="", start="%C", extra=None):
    """`body` folds %x0 from A[i, k] and %x1 from B[i, k] into %y0."""
    a, c = tensor([rows, columns], element), tensor([rows], element)
    op = generic("%R", "i k+", [("%A", a, "i, k"), ("%B", a, "i, k")], [(start, c, "i")], body)
    return program({"%A": a, "%B": a, "%C": c, **(extra or {})}, before + op, {"%R": c})


def tagged(schedule, tag):
    return schedule.match(attributes={tag: True})


def origin(schedule):
    return schedule if schedule.parent is None else origin(schedule.parent)


def assert_keeps_values(schedule, *shapes, in_mlir=False):
    arguments = random_arguments(schedule, *shapes)
    with np.errstate(all="ignore"):
        expected = outputs_of(origin(schedule), *arguments)
        assert_same_outputs(outputs_of(schedule, *arguments), expected, 1e-6)
    if in_mlir:
        assert_same_outputs(mlir_run(schedule.to_mlir(), *arguments), expected, 1e-6)


def assert_like_mlir(schedule, *shapes):
    """The values are kept, and the exported script builds the same loops in MLIR and the same IR here."""
    assert_keeps_values(schedule, *shapes)
    script = schedule.to_script(payload=True)
    assert sorted(loop_outline(schedule.to_mlir())) == sorted(loop_outline(mlir_transform(script)))
    assert tiler.Schedule(tiler.parse(script)).apply_script().to_mlir() == schedule.to_mlir()


def with_script(schedule, *lines):
    """The payload with a script. A line is `results = op`; its types are worked out, unless it gives them."""
    any_op, text = "!transform.any_op", ""
    for line in lines:
        results, _, op = line.partition(" = ")
        operands, made = (", ".join([any_op] * part.count("%")) for part in (op, results))
        text += f"{results} = transform.{op}" + ("\n" if "!" in op else f" : ({operands}) -> ({made})\n")
    return (
        f"module attributes {{transform.with_named_sequence}} {{\n{schedule.module}\n"
        f"transform.named_sequence @__transform_main(%root: {any_op}) {{\n{text}transform.yield\n}}\n}}"
    )


def assert_script_like_mlir(text, *shapes):
    schedule = tiler.Schedule(tiler.parse(text)).apply_script()
    assert_keeps_values(schedule, *shapes)
    expected = sorted(loop_outline(mlir_transform(text)))
    assert sorted(loop_outline(schedule.to_mlir())) == expected
    assert sorted(loop_outline(mlir_transform(schedule.to_script(payload=True)))) == expected
    return schedule


def outline(schedule):
    """The loops and structured ops of a schedule as it stands, as in `for(fill matmul)`."""
    text, depths = "", []
    for line in schedule.to_mlir().splitlines():
        words = [word for word in line.split() if word.startswith(("scf.for", "linalg.", "tensor.pad"))][:1]
        if words and words[0] not in ("linalg.yield", "linalg.index", "scf.forall.in_parallel"):
            depth = len(line) - len(line.lstrip())
            while depths and depths[-1] >= depth:
                text, depths = text + ")", depths[:-1]
            text += " " + words[0].partition(".")[2]
            if words[0].startswith("scf."):
                text, depths = text + "(", [*depths, depth]
    return (text + ")" * len(depths)).replace("( ", "(").strip()
