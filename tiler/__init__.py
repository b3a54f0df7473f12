"""Learn, explore and export loop-tiling schedules, on real MLIR."""

from __future__ import annotations

import importlib
from typing import Any

from tiler.dialects.text import load, parse
from tiler.errors import (
    ParseError,
    RunError,
    TilerError,
    TilerWarning,
    TransformError,
    UnsupportedError,
    VerifyError,
)
from tiler.ir import Module
from tiler.running import run
from tiler.schedule import Handle, Schedule, Step

_PENDING = {
    "kernels": "tiler.kernels", "recipes": "tiler.recipes", "einsum": "tiler.kernels:einsum",
    "named_op": "tiler.dialects.linalg.user:named_op", "compile": "tiler.running:compile",
    "Cache": "tiler.runtime.cache:Cache", "sweep": "tiler.sweeps:sweep", "Exercise": "tiler.teaching:Exercise",
    "load_ipython_extension": "tiler.magics:load_ipython_extension",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _PENDING:
        raise AttributeError(name)
    module, _, attribute = _PENDING[name].partition(":")
    return getattr(importlib.import_module(module), attribute) if attribute else importlib.import_module(module)
