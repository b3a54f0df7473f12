import csv
import os
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import tiler
from tiler.cli import main

ROOT = Path(__file__).parents[2]
SET = """import tiler
ex = tiler.Exercise("{name}", "Tile it.", tiler.kernels.matmul(8, 8, 8),
                    cost=lambda s: 5 - s.to_mlir().count("scf.for "), at_most={goal},
                    unit="points", hint="Tile more.")"""
SOLVE = 'ex.check(ex.start.tile_to_for("linalg.matmul", [2, 2]))'


@pytest.fixture
def exercise():
    names = {}
    exec(SET.format(name="two-loops", goal=3), names)
    return names["ex"]


@pytest.fixture
def kernels_see_this_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(ROOT / "widgets")]))


def write(path, *sources, prose=""):
    path.parent.mkdir(exist_ok=True)
    nbformat.write(new_notebook(cells=[new_markdown_cell(prose), *map(new_code_cell, sources)]), path)


def test_each_kind_of_answer_gets_its_own_verdict(exercise):
    start = exercise.start
    other = tiler.Schedule(tiler.kernels.matmul(4, 4, 4)).tile_to_for("linalg.matmul", [2, 2])
    forced = start.tile_to_for("linalg.matmul", [2, 2])
    forced = forced.tile_to_forall(forced.tiled, {"k": 2}, unsafe=True)
    for answer, message in [
        (..., "must be a schedule"),
        (other, "another program"),
        (forced, "race"),
        (start, "Tile more"),
    ]:
        verdict = exercise.check(answer)
        assert not verdict and message in verdict.message
    verdict = exercise.check(start.tile_to_for("linalg.matmul", [2, 2]))
    assert verdict and verdict.cost == 3


def test_smaller_example_inputs_do_not_lower_the_cost():
    start = tiler.Schedule(tiler.kernels.matmul(None, 2, 2)).with_inputs((9, 2), (2, 2), (9, 2))
    exercise = tiler.Exercise("rows", "", start, cost=lambda s: s._inputs.shapes[0][0], at_most=3)
    assert exercise.check(start.with_inputs((1, 2), (2, 2), (1, 2))).cost == 9


def test_text_stays_text_on_the_page():
    exercise = tiler.Exercise("<i>", "<script>", tiler.kernels.matmul(2, 2, 2), requires=[(lambda s: False, "<img>")])
    page = exercise._repr_html_() + exercise.check(exercise.start)._repr_html_()
    assert "&lt;script&gt;" in page and "&lt;img&gt;" in page and "<i>" not in page


def test_an_exercise_needs_a_goal():
    with pytest.raises(tiler.TilerError, match="no goal"):
        tiler.Exercise("none", "", tiler.kernels.matmul(2, 2, 2), at_most=1)


def test_grading_gives_each_notebook_its_own_row(tmp_path, kernels_see_this_checkout):
    handed_out, inbox = SET.format(name="two-loops", goal=3), tmp_path / "inbox"
    write(tmp_path / "reference.ipynb", handed_out)
    write(inbox / "=solved.ipynb", handed_out, SOLVE, "ex.check(ex.start)")
    write(inbox / "failing.ipynb", "raise ValueError('=1+1')", handed_out, "ex.check(ex.start)")
    write(inbox / "easier.ipynb", SET.format(name="two-loops", goal=5), "ex.check(ex.start)")
    write(inbox / "sub" / "dies.ipynb", handed_out, SOLVE, "import os; os._exit(1)")
    (inbox / "junk.ipynb").write_text("[1, 2")
    grades = tmp_path / "grades.csv"
    assert main(["grade", str(inbox), "-o", str(grades), "--reference", str(tmp_path / "reference.ipynb")]) == 0
    rows = {row["notebook"]: row for row in csv.DictReader(grades.read_text(encoding="utf-8-sig").splitlines())}
    assert {name: (row["solved"], row["two-loops"], row["two-loops cost"]) for name, row in rows.items()} == {
        "'=solved.ipynb": ("1", "solved", "3"),
        "easier.ipynb": ("0", "changed", ""),
        "failing.ipynb": ("0", "unsolved", "5"),
        "junk.ipynb": ("0", "", ""),
        "sub/dies.ipynb": ("1", "solved", "3"),
    }
    assert rows["failing.ipynb"]["problem"] == "1 cell failed, first with ValueError: =1+1"
    assert rows["sub/dies.ipynb"]["problem"] == "the kernel died" and "cannot read" in rows["junk.ipynb"]["problem"]


def test_a_notebook_that_never_ends_is_stopped(tmp_path):
    write(tmp_path / "endless.ipynb", "while True: print('x' * 1000)")
    assert main(["grade", str(tmp_path), "-o", str(tmp_path / "grades.csv"), "--time-limit", "3"]) == 0
    assert "stopped after 3 seconds" in (tmp_path / "grades.csv").read_text(encoding="utf-8-sig")


def test_pages_hold_their_pictures_and_link_to_each_other(tmp_path, kernels_see_this_checkout):
    code = "import tiler, tiler_widgets\ntiler_widgets.Tiles(tiler.Schedule(tiler.kernels.matmul(4, 4, 4)))"
    write(tmp_path / "one.ipynb", code, prose="# A & B\n[next](two.ipynb)")
    assert main(["html", str(tmp_path), "-o", str(tmp_path / "site")]) == 0
    page = (tmp_path / "site/one.html").read_text(encoding="utf-8")
    assert "data:image/svg+xml;base64," in page and 'href="two.html"' in page and "widget-view+json" not in page
    assert '<a href="one.html">A &amp; B</a>' in (tmp_path / "site/index.html").read_text(encoding="utf-8")


def test_pages_leave_out_folded_code_and_overwritten_progress(tmp_path, kernels_see_this_checkout):
    code = "secret = 'draft'\nfor text in (secret, 'final'):\n    print('\\r' + text + '!', end='', flush=True)"
    cell = nbformat.v4.new_code_cell(code, metadata={"jupyter": {"source_hidden": True}})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "one.ipynb")
    assert main(["html", str(tmp_path), "-o", str(tmp_path / "site")]) == 0
    page = (tmp_path / "site/one.html").read_text(encoding="utf-8")
    assert "final!" in page and "draft!" not in page and "secret" not in page


@pytest.mark.parametrize("goal", [{"requires": [len]}, {"cost": 3, "at_most": 3}, {"cost": len, "at_most": "3"}])
def test_a_slip_in_the_goal_shows_when_the_exercise_is_set(goal):
    with pytest.raises(tiler.TilerError, match="must be a"):
        tiler.Exercise("slip", "", tiler.kernels.matmul(2, 2, 2), **goal)
