"""Running submitted notebooks, and tabling how their exercises went."""

from __future__ import annotations

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError

from tiler.errors import TilerError, count
from tiler.spreadsheets import spreadsheet
from tiler.teaching.exercise import LOG_VARIABLE
from tiler.teaching.notebooks import execute, read_notebook

_MAX_LOG_CHARACTERS = 2**20
_MAX_EXERCISES = 200  # in one notebook, so that one file cannot widen everyone's table without end


@dataclass
class Attempt:
    fingerprint: str
    status: str = "not attempted"
    cost: float | None = None


@dataclass
class Submission:
    name: str
    problem: str = ""
    attempts: dict[str, Attempt] = field(default_factory=dict)


class _QuietClient(NotebookClient):
    """Keeps only the errors, so that a cell which prints without end costs no memory."""

    first_error = ""
    errors = 0

    def output(self, outs: list[Any], msg: dict[str, Any], display_id: str | None, cell_index: int) -> None:
        if msg["msg_type"] == "error":
            self.errors += 1
            self.first_error = self.first_error or f"{msg['content']['ename']}: {msg['content']['evalue']}"

    def handle_comm_msg(self, outs: list[Any], msg: dict[str, Any], cell_index: int) -> None:
        """Widgets are not kept either."""


def run_submission(path: Path, name: str, seconds: float) -> Submission:
    """Never raises for what is in the file. Exercises that were checked before a failure still count."""
    submission = Submission(name)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        log = Path(folder, ".exercises.jsonl")
        try:
            client = _QuietClient(read_notebook(path), allow_errors=True)
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            execute(client, Path(folder), seconds, {LOG_VARIABLE: str(log)}, **quiet)
            if client.errors:
                submission.problem = f"{count(client.errors, 'cell')} failed, first with {client.first_error}"
        except CellTimeoutError:
            submission.problem = f"stopped after {seconds:g} seconds"
        except DeadKernelError:
            submission.problem = "the kernel died"
        except Exception as error:  # whatever is wrong with one notebook must cost only its own row
            submission.problem = str(error) or type(error).__name__
        with contextlib.suppress(OSError), log.open(encoding="utf-8", errors="replace") as file:
            _replay(file.read(_MAX_LOG_CHARACTERS).splitlines(), submission.attempts)
    return submission


def _replay(lines: Sequence[str], attempts: dict[str, Attempt]) -> None:
    """The best answer to an exercise counts, so a student may go on experimenting after solving it."""
    for line in lines:
        with contextlib.suppress(ValueError, KeyError, TypeError):
            entry = json.loads(line)
            name = str(entry["exercise"])
            if "fingerprint" not in entry:
                cost = None if entry["cost"] is None else float(entry["cost"])
                new = Attempt(attempts[name].fingerprint, "solved" if entry["solved"] else "unsolved", cost)
                attempts[name] = min(attempts[name], new, key=_rank)
            elif len(attempts) < _MAX_EXERCISES and (
                name not in attempts or attempts[name].fingerprint != entry["fingerprint"]
            ):
                attempts[name] = Attempt(entry["fingerprint"])


def _rank(attempt: Attempt) -> tuple[int, bool, float]:
    return ("solved", "unsolved", "not attempted").index(attempt.status), attempt.cost is None, attempt.cost or 0


def reference_fingerprints(paths: Sequence[Path], seconds: float) -> dict[str, str]:
    """The exercises as the teacher set them."""
    fingerprints: dict[str, str] = {}
    for path in paths:
        run = run_submission(path, path.name, seconds)
        if run.problem:
            raise TilerError(f"the reference notebook {path} does not run: {run.problem}")
        fingerprints |= {name: attempt.fingerprint for name, attempt in run.attempts.items()}
    return fingerprints


def to_csv(submissions: Sequence[Submission], reference: dict[str, str] | None = None) -> bytes:
    """One row a notebook, and two columns an exercise."""
    names = list(
        dict.fromkeys(name for each in submissions for name in each.attempts) if reference is None else reference
    )
    rows: list[list[Any]] = [["notebook", "solved", "problem", *(title for n in names for title in (n, f"{n} cost"))]]
    for submission in submissions:
        cells: list[Any] = []
        for name in names:
            attempt = submission.attempts.get(name, Attempt("", ""))
            changed = reference is not None and attempt.fingerprint not in ("", reference[name])
            cells += ["changed", None] if changed else [attempt.status, attempt.cost]
        rows.append([submission.name, cells.count("solved"), submission.problem, *cells])
    return spreadsheet(rows)
