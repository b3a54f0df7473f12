"""A progress bar that appears only once a job has turned out to be long."""

from __future__ import annotations

import sys
import time
from typing import Any

QUIET_SECONDS = 2.0
_REFRESH_SECONDS = 0.2


class Progress:
    def __init__(self, label: str) -> None:
        self.label = label
        self.next_time = time.monotonic() + QUIET_SECONDS
        self.bar: Any = None

    def is_due(self) -> bool:
        return time.monotonic() >= self.next_time

    def show(self, fraction: float, detail: str = "") -> None:
        if self.bar is None:
            from tqdm import tqdm

            layout = "{desc} {percentage:3.0f}%|{bar:20}|{postfix}"
            stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr  # a notebook paints stderr red, for good
            self.bar = tqdm(desc=self.label, total=1, bar_format=layout, leave=False, file=stream)
        self.bar.n = fraction
        self.bar.set_postfix_str(detail)
        self.next_time = time.monotonic() + _REFRESH_SECONDS

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
