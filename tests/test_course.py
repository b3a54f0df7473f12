"""The course: every notebook runs with each cell twice, and every exercise tells right answers from wrong ones."""

import json
import os
import re
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import tiler
from support import mlir_transform

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
TOUR, *LESSONS = NOTEBOOKS


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def sources(path, kind):
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == kind]


def run_with_each_cell_twice(path, folder, last_cell=""):
    """Returns what `last_cell`, which runs once at the end, prints."""
    cells = [source for source in sources(path, "code") for _ in range(2)] + [last_cell]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    search_path = os.pathsep.join(str(ROOT / part) for part in (".", "widgets", "tests"))
    client = NotebookClient(notebook, kernel_name="python3", timeout=600, store_widget_state=False)
    client.execute(cwd=str(folder), env=os.environ | {"PYTHONPATH": search_path})
    printed = [output.get("text", "") for cell in notebook.cells for output in cell.outputs]
    assert not [text for text in printed if "Warning" in text]
    return "".join(output.text for output in notebook.cells[-1].outputs if output.get("name") == "stdout")


@each(NOTEBOOKS)
def test_a_notebook_is_numbered_clean_and_leads_to_the_next(path):
    notebook, number = nbformat.read(path, 4), NOTEBOOKS.index(path)
    nbformat.validate(notebook)
    assert path.name.startswith(f"{number:02}-") and notebook.cells[0].source.startswith(f"# {number}. ")
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    links = re.findall(r"\]\(([^)]+\.ipynb)\)", "\n".join(sources(path, "markdown")))
    assert all((path.parent / link).exists() for link in links)
    assert path == NOTEBOOKS[-1] or links[-1] == NOTEBOOKS[number + 1].name


@each(LESSONS)
def test_a_lesson_opens_with_a_question_asks_for_predictions_and_uses_no_private_name(path):
    prose = sources(path, "markdown")
    assert "?" in prose[0].split("\n\n")[1]
    assert sum("**Predict.**" in text for text in prose) >= 2
    assert not re.findall(r"\._\w+|from tiler\.\w+|import tiler\.\w+", "\n".join(sources(path, "code")))


def test_the_tour_runs_and_leaves_only_its_export(tmp_path):
    run_with_each_cell_twice(TOUR, tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["matmul.mlir"]


@each(LESSONS)
def test_a_lesson_runs_and_its_exercises_accept_only_right_answers(path, tmp_path):
    solutions = ROOT / "solutions" / f"{path.stem}.py"
    last_cell = f"import course_answers\ncourse_answers.report(globals(), {str(solutions)!r})"
    printed = run_with_each_cell_twice(path, tmp_path, last_cell)
    verdicts = json.loads(printed.splitlines()[-1])  # a progress bar may come first

    assert list(tmp_path.iterdir()) == []
    assert list(verdicts) == re.findall(r"def solve_(\w+)", solutions.read_text(encoding="utf-8"))
    assert len(verdicts) in (2, 3)
    for name, verdict in verdicts.items():
        assert verdict["solution"].startswith("Solved"), name
        assert re.match(r"Not yet\. \w", verdict["start"]), name
        assert re.match(r"(?s)Not yet\. check failed.*Forced with unsafe=True", verdict["forced"]), name
        for hint, message in verdict["mistakes"].items():
            assert message.startswith("Not yet") and hint in message, name


def test_mlir_does_what_the_engineers_notebook_says(tmp_path):
    """It applies the illegal script, with the damage that tiler shows, and it replays the mended one."""
    last_cell = "import json\nprint(json.dumps([str(s0.module) + script, mended.to_script(payload=True)]))"
    illegal, mended = json.loads(run_with_each_cell_twice(NOTEBOOKS[-1], tmp_path, last_cell))
    payload, _, sequence = illegal.partition("!op = !transform.any_op")
    inside = payload.strip().removeprefix("module {").removesuffix("}")
    illegal = f"!op = !transform.any_op\nmodule attributes {{transform.with_named_sequence}} {{{inside}{sequence}}}"
    ones = np.ones((5, 48), "f4"), np.ones((48, 40), "f4")
    results = [tiler.run(tiler.parse(mlir_transform(script)), *ones) for script in (illegal, mended)]
    assert [set(result.flat) for result in results] == [{16}, {48}]
