"""Notebooks as static web pages."""

from __future__ import annotations

import html
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbconvert import HTMLExporter

from tiler.errors import TilerError
from tiler.teaching.notebooks import execute, read_notebook
from tiler.writing import write_whole

_LIVE_WIDGET = "application/vnd.jupyter.widget-view+json"
_NOTEBOOK_LINK = re.compile(r"(\]\([^:)]*)\.ipynb(?=[#)])")
_INDEX = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Loop tiling</title>
<body style="font: 1.1em/1.7 system-ui, sans-serif; max-width: 40em; margin: 2em auto; padding: 0 1em">
<h1>Loop tiling</h1>
<ol start="0">{}</ol>
"""


def render(notebooks: Sequence[Path], output: Path, seconds: float) -> Iterator[Path]:
    """Run each notebook and write its page, then an index. Yields each file once it is written."""
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TilerError(f"cannot make the folder {output}: {error.strerror}") from None
    entries = []
    for path in notebooks:
        title, text = _page(path, seconds)
        write_whole(page := output / f"{path.stem}.html", text.encode())
        entries.append(f'<li><a href="{quote(page.name)}">{html.escape(title)}</a></li>')
        yield page
    write_whole(index := output / "index.html", _INDEX.format("\n".join(entries)).encode())
    yield index


def _page(path: Path, seconds: float) -> tuple[str, str]:
    notebook = read_notebook(path)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            # Joining the streams also drops what a carriage return overwrites, such as a progress bar.
            client = NotebookClient(notebook, store_widget_state=False, coalesce_streams=True)
            execute(client, Path(folder), seconds, {})
        except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
            raise TilerError(f"{path} does not run to its end, so it gets no page.\n{error}") from None
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = _NOTEBOOK_LINK.sub(r"\1.html", cell.source)
        if cell.metadata.get("jupyter", {}).get("source_hidden"):
            cell.metadata["transient"] = {"remove_source": True}
        for output in cell.get("outputs", ()):
            output.get("data", {}).pop(_LIVE_WIDGET, None)  # the static picture beside it shows instead
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    title = heading[1] if (heading := re.search(r"(?m)^# +(?:\d+\. +)?(.+)", prose)) else path.stem
    exporter = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True)
    return title, exporter.from_notebook_node(notebook, {"metadata": {"name": title}})[0]
