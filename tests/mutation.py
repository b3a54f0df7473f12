"""Damages MLIR text at random, and checks what tiler makes of it.

For a long search: python tests/mutation.py SECONDS SEED FILE...
"""

import random
import re
import sys
import time
import traceback
from pathlib import Path

import tiler

_PIECE = re.compile(r'\s*(?:[%@#!^][\w$.#-]+|"[^"\n]*"|\d+|[A-Za-z_][\w.]*|\S)')
_INTRUDERS = [
    *'()[]{}<>,:=-?*"x\\é\0%',
    *["->", "^bb0:", "//", "{-#", "()", "[]", "{}", "0", "1", "-1", "64", "0x", "1.0e999"],
    *["9223372036854775807", "-9223372036854775808", "9" * 30, "i0", "i128", "f80", "index", "none", "unit", "loc("],
    *["tensor<*xf32>", "memref<f32>", "vector<2xi1>", "dense<0>", "affine_map<() -> ()>", "floordiv 0", "#a", "!a"],
]


def mutate(text, generator):
    pieces = _PIECE.findall(re.sub(r"(?m)^\s*//.*", "", text)) or [""]
    for _ in range(generator.choice([1, 1, 1, 2, 4])):
        at, other = generator.randrange(len(pieces)), generator.choice(pieces)
        kind = generator.randrange(8)
        if kind == 0:
            pieces[at : at + generator.choice([1, 2, 2, 5, 30])] = [""]
        elif kind == 1:
            pieces[at:at] = pieces[at : at + generator.choice([1, 2, 2, 10])]
        elif kind == 2:
            pieces[at] = " " + generator.choice(_INTRUDERS)
        elif kind == 3:
            pieces.insert(at, other)
        elif kind == 4:
            numbers = [place for place, piece in enumerate(pieces) if piece.strip().isdigit()] or [at]
            pieces[generator.choice(numbers)] = " " + generator.choice(["0", "1", "-1", "7", str(2**63 - 1)])
        else:  # a piece of the same sort often still parses, and so reaches the verifier
            sort = pieces[at].strip()[:1]
            pieces[at] = generator.choice([piece for piece in pieces if piece.strip()[:1] == sort])
    return "".join(pieces)


def check(text):
    """Whether the text parses. If it does, it must print as text that parses to the same."""
    try:
        module = tiler.parse(text)
    except tiler.TilerError as error:
        assert str(error)
        return False
    printed = str(module)
    assert str(tiler.parse(printed)) == printed
    return True


def search(seconds, seed, paths):
    generator, faults, tried, parsed = random.Random(seed), set(), 0, 0
    texts = [Path(path).read_text(encoding="utf-8") for path in paths]
    while time.process_time() < seconds:
        text, start = mutate(generator.choice(texts), generator), time.process_time()
        tried += 1
        try:
            parsed += check(text)
            assert time.process_time() - start < 3, "slow"
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (fault := (type(error), place.filename, place.lineno)) not in faults:
                faults.add(fault)
                Path(f"fault-{seed}-{tried}.mlir").write_text(text, encoding="utf-8")
                print(f"fault-{seed}-{tried}.mlir: {type(error).__name__} in {place.name}: {error}", flush=True)
    print(f"{tried} texts, {parsed} parsed, {len(faults)} kinds of fault")


if __name__ == "__main__":
    search(float(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
