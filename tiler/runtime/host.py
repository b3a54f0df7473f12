"""What schedules need to know about this computer."""

from __future__ import annotations

import functools
import platform
import subprocess
import sys
from pathlib import Path

TYPICAL_CACHES = (32 << 10, 512 << 10, 8 << 20)


@functools.cache
def vector_bytes() -> int:
    """The size of the widest vector register."""
    from tiler.runtime.llvm.jit import host_features

    return 64 if "avx512f" in host_features() else 32 if "avx" in host_features() else 16


def vector_registers() -> int:
    return 32 if vector_bytes() == 64 or platform.machine().lower() in ("arm64", "aarch64") else 16


@functools.cache
def cache_sizes() -> tuple[int, ...]:
    """The bytes in each of a core's data caches, nearest first. Typical ones if the system names fewer than two."""
    if sys.platform == "darwin":
        asked = ["/usr/sbin/sysctl", "-in", "hw.l1dcachesize", "hw.l2cachesize", "hw.l3cachesize"]
        sizes = [int(word) for word in subprocess.run(asked, capture_output=True).stdout.split()]
    else:
        files = sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"))
        data = [file for file in files if file.with_name("type").read_text().strip() != "Instruction"]
        sizes = [int(file.read_text().strip().removesuffix("K")) << 10 for file in data]
    known = tuple(size for size in sizes if size)
    return known if len(known) >= 2 else TYPICAL_CACHES
