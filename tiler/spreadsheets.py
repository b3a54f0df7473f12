"""CSV files in which text stays text."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable
from typing import Any

_MAX_FIELD_CHARACTERS = 300


def spreadsheet(rows: Iterable[Iterable[Any]]) -> bytes:
    """The byte order mark tells a spreadsheet that it is UTF-8."""
    table = io.StringIO()
    csv.writer(table, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return table.getvalue().encode("utf-8-sig", "replace")


def _cell(value: Any) -> Any:
    """A spreadsheet takes text that starts like a formula for one, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return int(value) if isinstance(value, float) and value.is_integer() else value
    text = " ".join(
        "".join(letter if letter.isprintable() else " " for letter in value[:_MAX_FIELD_CHARACTERS]).split()
    )
    return f"'{text}" if text.startswith(tuple("=+-@＝＋－＠")) else text
