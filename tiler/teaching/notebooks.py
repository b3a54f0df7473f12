"""Finding, reading and running notebooks."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

from tiler.errors import TilerError

MAX_NOTEBOOK_BYTES = 100 * 2**20


def notebooks_in(folder: Path, recursive: bool = False) -> list[Path]:
    """Without hidden ones, such as JupyterLab's checkpoints."""
    found = folder.rglob("*.ipynb") if recursive else folder.glob("*.ipynb")
    visible = sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))
    if not visible:
        raise TilerError(f"there is no .ipynb file in {folder}.\n  Name the folder that holds the notebooks.")
    return visible


def read_notebook(path: Path) -> nbformat.NotebookNode:
    try:
        if path.stat().st_size > MAX_NOTEBOOK_BYTES:
            raise ValueError(f"it is larger than {MAX_NOTEBOOK_BYTES // 2**20} MB")
        return nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except Exception as error:  # nbformat has no one exception for a file that is not a notebook
        raise TilerError(f"cannot read {path.name} as a notebook: {str(error)[:200]}") from None


def execute(
    client: NotebookClient, folder: Path, seconds: float, environment: Mapping[str, str], **options: Any
) -> None:
    """Run in `folder`, with this Python whatever kernel the notebook names, and `seconds` for all its cells."""
    deadline = time.monotonic() + seconds
    client.kernel_name, client.shutdown_kernel = "python3", "immediate"
    client.extra_arguments = ["--log-level=ERROR"]  # each kernel would print its start-up notices
    client.timeout_func = lambda cell: max(deadline - time.monotonic(), 0.01)  # type: ignore[assignment]
    client.execute(cwd=str(folder), env={**os.environ, **environment}, **options)
