"""Reads CSV as people save it. Arrow parses; this prepares the text and sets broken rows aside."""

import re
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from r2monitor.decode import values as v
from r2monitor.decode.columns import Columns, UnreadableError, Wanted
from r2monitor.decode.formats.encoding import as_utf_8, from_utf_16
from r2monitor.decode.formats.header import Layout, find_layout, other_headers
from r2monitor.decode.formats.quotes import with_doubled_quotes, without_open_quotes
from r2monitor.decode.formats.spreadsheet import (
    plain_numbers,
    proven_mark,
    totals_rows,
    with_plain_numbers,
    without_nulls,
)
from r2monitor.decode.formats.table import row_as_json
from r2monitor.decode.payload import Csv, FileMemory, head_of

_BLANK_ROW = re.compile(rb'^[ \t,;|"]*(?:\r?\n|\Z)', re.MULTILINE)
_MAX_HEADERS = 1000  # changes of header in one payload, each of which takes a parse of its own


def read_csv(payload: Csv, wanted: Wanted, decimal_mark: str | None) -> Columns:
    data, head, memory = payload.data, payload.head, payload.memory or FileMemory()
    if payload.at_start and (text := from_utf_16(data)) is not data:
        data, head = text, head_of(text)
    data, head = as_utf_8(data, memory), as_utf_8(head, memory)
    first = find_layout(head, wanted)
    data = data[first.start :] if payload.at_start else data
    mark = decimal_mark or _decimal_mark_in(head, wanted)

    def layout_under(header: str) -> Layout:
        later = header and find_layout(header.encode(), wanted)
        return replace(later, continental=first.continental) if later else first

    layout = layout_under(memory.header)
    columns = _read_rows(data, layout, wanted, mark)
    odd = columns.problems or any(v.BAD_NUMBER in values for values in columns.numbers.values())
    if odd and (headers := other_headers(data, layout, wanted)):
        if len(headers) > _MAX_HEADERS:
            raise UnreadableError("ambiguous", "the header keeps changing; keep the columns in one order")
        parts, done = [], 0
        for start, end in headers:
            parts.append(_read_rows(data[done:start], layout, wanted, mark))
            memory.header, done = data[start:end].decode(), end
            layout = layout_under(memory.header)
        columns = Columns.concat([*parts, _read_rows(data[done:], layout, wanted, mark)])
    columns.names = layout.names
    columns.skip(totals_rows(columns, wanted, memory), "totals_row")
    if _has_day_numbers(head, wanted):
        advice = "could be seconds or a spreadsheet's day number; format the column as dates"
        columns.reject(np.arange(columns.count), "ambiguous", wanted.time, advice)
    return columns


def _read_rows(data: bytes, layout: Layout, wanted: Wanted, mark: str | None) -> Columns:
    """The rows that have the wrong number of cells come last."""
    data = with_doubled_quotes(data, layout.delimiter)
    cells, broken = _parse(data, layout)
    good = len(next(iter(cells.values())))
    raw, undecodable, ambiguous = {}, np.zeros(good + len(broken), bool), {}
    for path, column in cells.items():
        column = pc.utf8_trim_whitespace(pa.concat_arrays([column, pa.nulls(len(broken), pa.string())]))
        raw[path] = without_nulls(column, is_text=path in wanted.texts)
        only_watched = path not in (*wanted.numbers, wanted.time, *wanted.texts)
        if only_watched:  # nothing in it may reject a row
            raw[path] = with_plain_numbers(raw[path], mark, layout.continental)
        elif not v.characters(column).isascii():
            undecodable |= pc.match_substring(column, "\ufffd").fill_null(False).to_numpy(False)
        if path in wanted.numbers:
            raw[path], ambiguous[path] = plain_numbers(raw[path], mark, layout.continental)
    columns, whole = Columns.convert(raw, len(undecodable), wanted), cache(partial(_all_cells, data, layout))
    columns.original = lambda row: broken[row - good] if row >= good else row_as_json(whole(), row)
    columns.reject(np.arange(good, columns.count), "bad_csv", None, f"not a row of {len(layout.names)} cells")
    columns.reject(undecodable, "bad_encoding", None, "not in the file's encoding; save it as CSV UTF-8")
    for path, rows in ambiguous.items():
        advice = 'could be a decimal or thousands; set decimal_mark: "," or "."'
        columns.reject(rows, "ambiguous", path, advice)
    return columns


def _first_cells(head: bytes, wanted: Wanted) -> dict[str, pa.Array]:
    layout = find_layout(head, wanted)
    return _parse(with_doubled_quotes(head[layout.start :], layout.delimiter), layout)[0]


@lru_cache(256)
def _decimal_mark_in(head: bytes, wanted: Wanted) -> str | None:
    cells = _first_cells(head, wanted)
    return proven_mark([cells[path] for path in wanted.numbers if path in cells])


@lru_cache(256)
def _has_day_numbers(head: bytes, wanted: Wanted) -> bool:
    """Whether every time is a number that a spreadsheet would mean as a day from 2009 to 2036."""
    times = _first_cells(head, wanted).get(wanted.time or "")
    return times is not None and bool(
        pc.all(pc.match_substring_regex(times, r"^ *4\d{4}([.,]\d*)? *$")).as_py()
    )


def _parse(rows: bytes, layout: Layout) -> tuple[dict[str, pa.Array], list[bytes]]:
    """The wanted cells, and the rows that do not have the header's shape."""
    cells, broken = _parse_with_arrow(rows, layout)
    found = len(next(iter(cells.values()))) + len(broken)
    open_quotes: list[bytes] = []
    if b'"' in rows and found < rows.count(b"\n") + (not rows.endswith(b"\n")):
        rows, open_quotes = without_open_quotes(rows, layout.delimiter)
    if open_quotes or next(iter(cells.values())).null_count:
        cells, broken = _parse_with_arrow(_BLANK_ROW.sub(b"", rows), layout)
    return cells, open_quotes + [row for row in broken if not _BLANK_ROW.fullmatch(row)]


def _all_cells(rows: bytes, layout: Layout) -> dict[str, pa.Array]:
    """A rejected row is kept whole, since the cause may be that the wrong column was asked for."""
    others = {name.strip(): n for n, name in enumerate(layout.names) if n not in layout.positions.values()}
    # The wanted columns stay first, so that `_parse` drops the same blank rows as it did for them alone.
    return _parse(rows, replace(layout, positions=layout.positions | others | layout.positions))[0]


def _parse_with_arrow(rows: bytes, layout: Layout) -> tuple[dict[str, pa.Array], list[bytes]]:
    broken: list[bytes] = []

    def set_aside(row: pa.csv.InvalidRow) -> str:
        broken.append(row.text.encode())
        return "skip"

    used = sorted({str(position) for position in layout.positions.values()})
    table = pa.csv.read_csv(
        pa.BufferReader(rows + b"\n"),
        pa.csv.ReadOptions(
            use_threads=False,
            block_size=2 * len(rows) + 2,
            column_names=[str(n) for n in range(len(layout.names))],
        ),
        pa.csv.ParseOptions(
            delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(used, pa.string()),
            include_columns=used,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    return {path: table[str(n)].combine_chunks() for path, n in layout.positions.items()}, broken
