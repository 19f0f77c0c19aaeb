"""What spreadsheets and databases put in a CSV's cells: their spellings of numbers and nulls, and sums."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r2monitor.core.arrays import Bools
from r2monitor.decode.columns import Columns, Wanted
from r2monitor.decode.payload import FileMemory
from r2monitor.decode.values import MAX_NUMBER, NUMBER, characters

_NO_VALUE = pa.array(["NULL", "null", "\\N", "NA", "None", "NaT"])
_NO_TEXT = _NO_VALUE[:3]  # NA may be a region, and None a category
_GROUPED = r"^[-+]?[1-9]\d{0,2}(?:[%s]\d{3})+(?:[%s]\d*)?$"
_TIME = r"\d\W+\w+\W+\d|^[\d.T]+Z?$|\d:\d"  # roughly; unlike "Total" or "Sum 2026"
_SPACERS = " '’\u00a0\u202f"
_FOOTER_ROWS = 10
_FEWEST_TO_TOTAL = 5  # values; fewer could add up to the next by chance


def without_nulls(cells: pa.Array, is_text: bool) -> pa.Array:
    written = characters(cells)
    if b"N" not in written and b"null" not in written:
        return cells
    return pc.if_else(pc.is_in(cells, _NO_TEXT if is_text else _NO_VALUE), None, cells)


def plain_numbers(cells: pa.Array, mark: str | None, points_may_group: bool) -> tuple[pa.Array, Bools]:
    """The cells with a decimal point and no grouping, and which of them could be read in two ways."""
    cells, unsure = _bare(cells), np.zeros(len(cells), bool)
    written = characters(cells)
    plain = written.isascii() and not any(odd in written for odd in (b",", b" ", b"'"))
    if plain and (mark == "." or (mark is None and not points_may_group)):
        return cells, unsure
    if mark is None and (mark := proven_mark([cells])) is None:
        marks = ".," if points_may_group else ","
        unsure = _matches(cells, rf"^[-+]?[1-9]\d{{0,2}}[{marks}]\d{{3}}$")
    mark, grouping = (",", ".") if mark == "," else (".", ",")
    cells = pc.replace_substring(cells, "−", "-")
    ungrouped = pc.replace_substring_regex(cells, f"[{grouping}{_SPACERS}]", "")
    cells = pc.if_else(_matches(cells, _GROUPED % (grouping + _SPACERS, mark)), ungrouped, cells)
    return (pc.replace_substring(cells, ",", ".") if mark == "," else cells), unsure


def with_plain_numbers(cells: pa.Array, mark: str | None, points_may_group: bool) -> pa.Array:
    """For a column that may hold words too. Those stay as they are."""
    if (plain := plain_numbers(cells, mark, points_may_group)[0]) is cells:
        return cells
    return pc.if_else(_matches(plain, f"^{NUMBER}$"), plain, cells)


def proven_mark(columns: list[pa.Array]) -> str | None:
    """The decimal mark that most cells show beyond doubt, as 1,5 does and 1,500 does not."""
    columns = list(map(_bare, columns))

    def votes(mark: str, other: str) -> int:
        decimal = (
            rf"\d[{mark}](?:\d\d?|\d{{4,}})$|^[-+]?(?:0|\d{{4,}})[{mark}]\d+$|[{other}]\d{{3}}[{mark}{other}]"
        )
        return sum(int(_matches(cells, decimal).sum()) for cells in columns)

    lead = votes(",", ".") - votes(".", ",")
    return None if lead == 0 else "," if lead > 0 else "."


def totals_rows(columns: Columns, wanted: Wanted, memory: FileMemory) -> list[int]:
    """A row that holds the file's sums, and any with numbers below it, such as averages.

    As a pair, it would lift any R² to nearly 1. It has no time, and only a footer may follow it.
    """
    sides = [columns.numbers[path] for path in wanted.numbers[:2] if path in columns.numbers]
    if len(sides) < 2:
        return []
    values = np.where(np.abs(sides) <= MAX_NUMBER, sides, 0)
    totals = np.array([values.sum(axis=1), (values != 0).sum(axis=1)]) + (memory.sums or 0)
    memory.sums = totals.tolist()
    # Without times, rows of data look like a footer, so fewer are given the chance to add up.
    full = np.flatnonzero(values.all(axis=0))[-2 if columns.time is None else -_FOOTER_ROWS :].tolist()
    for row in reversed(full):
        if columns.time is not None and re.search(_TIME, columns.time[row].as_py() or ""):
            break
        own, rest = values[:, row], values[:, row:]
        sums, counts = totals - [rest.sum(axis=1), (rest != 0).sum(axis=1)]
        if ((np.abs(sums - own) < 1e-3 * np.abs(own)) & (counts >= _FEWEST_TO_TOTAL)).all():
            return [one for one in full if one >= row]
    return []


def _bare(cells: pa.Array) -> pa.Array:
    """Accounts write -5 as (5) or 5-, and NumPy writes a model's one output as [5]."""
    written = characters(cells)
    if b"[" in written:
        cells = pc.replace_substring_regex(cells, r"^\[+ *([^\[\], ]+) *\]+$", r"\1")
    if b"(" in written or pc.any(pc.ends_with(cells, "-")).as_py():
        cells = pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    return cells


def _matches(cells: pa.Array, pattern: str) -> Bools:
    matches: Bools = pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(False)
    return matches
