"""What schedules and rooflines need to know about this computer."""

from __future__ import annotations

import functools


@functools.cache
def vector_bytes() -> int:
    """The size of the widest vector register."""
    from tiler.runtime.jit import host_features

    return 64 if "avx512f" in host_features() else 32 if "avx" in host_features() else 16
