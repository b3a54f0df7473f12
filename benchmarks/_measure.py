"""Timing that the benchmarks share: rivals take turns in one run, so that both see the same machine."""

from __future__ import annotations

import gc
import statistics
import time
from collections.abc import Callable


def medians(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    """Seconds for each job, after one round of warming up."""
    samples: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, times in zip(jobs, samples):
            gc.collect()  # so that no job pays for the garbage of the one before
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
    return [statistics.median(times[1:]) for times in samples]


def report(work: str, mine: float, peer: float, at_most: float, unit: str = "ms") -> None:
    scale = {"ms": 1e3, "MB": 1e-6}[unit]
    verdict = "holds" if mine <= at_most * peer else "MISSED"
    figures = f"{mine * scale:.1f} {unit} / {peer * scale:.1f} {unit} = {mine / peer:.2f}"
    print(f"{work}: {figures} (at most {at_most:g}: {verdict})")
