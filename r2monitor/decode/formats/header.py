"""Finds a CSV file's header, and what it says about the rows."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from r2monitor.decode.columns import UnreadableError, Wanted
from r2monitor.decode.formats.quotes import with_doubled_quotes
from r2monitor.decode.formats.table import find_columns, match_columns

_SEARCH_LINES = 50
_DOTTED_DATE = re.compile(rb"\b\d\d?\.\d\d?\.\d{4}\b")


@dataclass(frozen=True)
class Layout:
    start: int  # of the first data row, in bytes
    delimiter: str
    names: list[str]
    positions: dict[str, int]
    continental: bool  # whether it seems to be from a country where 1.500 is a thousand and a half


def cells_of(line: bytes, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line.decode("utf-8-sig", "replace")], delimiter=delimiter), [])
    except csv.Error:
        return []


def possible_headers(head: bytes) -> Iterator[tuple[int, str, list[str]]]:
    """Each of the first lines under each delimiter: where it ends, the delimiter, and its cells."""
    end = 0
    for line in head.splitlines(keepends=True)[:_SEARCH_LINES]:
        end += len(line)
        for delimiter in ",;\t|" + " " * (b'" "' in line):  # R puts spaces between quoted names
            yield end, delimiter, cells_of(line, delimiter)


@lru_cache(256)
def find_layout(head: bytes, wanted: Wanted) -> Layout:
    """The header is the line that names most of the wanted fields, under whichever delimiter."""
    if 20 * head.count(b"\0", 0, 200) > len(head[:200]):  # UTF-16 without its mark, or no text at all
        raise UnreadableError("bad_encoding", "not UTF-8 text; save the file as CSV UTF-8")
    candidates = [
        (len(match_columns(names, wanted)), sum(bool(name.strip()) for name in names), -end, delimiter, names)
        for end, delimiter, names in possible_headers(head)
    ]
    _, _, back, delimiter, names = max(candidates, default=(0, 0, 0, ",", []))
    names = _with_unnamed(names, head[-back:], delimiter)
    continental = delimiter == ";" or (delimiter != "," and bool(_DOTTED_DATE.search(head)))
    return Layout(-back, delimiter, names, find_columns(names, wanted), continental)


def _with_unnamed(names: list[str], body: bytes, delimiter: str) -> list[str]:
    """If every row has one cell more than the header, it may be R's row name, or an empty one at the end."""
    lines = list(filter(bytes.strip, with_doubled_quotes(body, delimiter).splitlines()[:_SEARCH_LINES]))
    rows = [cells_of(line, delimiter) for line in lines]
    if {len(row) for row in rows} != {len(names) + 1}:
        return names
    firsts = [row[0] for row in rows]
    quoted = all(line.startswith(b'"') for line in lines) and len(set(firsts)) == len(firsts)
    counted = len(rows) > 2 and firsts == [str(n + 1) for n in range(len(rows))]
    if not any(row[-1].strip() for row in rows):
        return names if quoted or counted else [*names, ""]  # with both signs, it could be either
    return ["", *names] if quoted or counted else names


def other_headers(rows: bytes, layout: Layout, wanted: Wanted) -> list[tuple[int, int]]:
    """Where each line starts and ends that is a header, and differs from the header before it.

    Such lines come of joining files, or of a program that was changed and appends to its old log.
    """
    names = [layout.names[layout.positions[path]] for path in wanted.numbers[:2] if path in layout.positions]
    found, before, end = [], [name for name in layout.names if name], 0
    for name in re.finditer(re.escape(names[0].strip().encode()), rows, re.IGNORECASE):
        if name.start() >= end:
            start, end = rows.rfind(b"\n", 0, name.start()) + 1, rows.find(b"\n", name.end()) + 1 or len(rows)
            cells = [cell for cell in cells_of(rows[start:end], layout.delimiter) if cell]
            if cells != before and len(match_columns(cells, wanted).keys() & wanted.numbers[:2]) >= len(
                names
            ):
                found.append((start, end))
                before = cells
    return found
