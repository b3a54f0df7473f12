"""A quick run of the differential test. `python tests/differential.py 0 10000` is the long one."""

import pytest

from differential import hold
from support import mlir_opt


@pytest.mark.parametrize("first", range(0, 160, 20))
def test_random_schedules_keep_their_values_and_export_as_valid_mlir(first):
    exports = [hold(seed).to_mlir() for seed in range(first, first + 20)]
    mlir_opt("// -----\n".join(exports), "--split-input-file")


@pytest.mark.parametrize("seed", [3159, 6815], ids=["empty slice in a tiled_loop", "masked write in a loop"])
def test_rare_schedules(seed):
    mlir_opt(hold(seed).to_mlir())
