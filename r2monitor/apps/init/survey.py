"""Reads every column of a sample's first records, with the readers that the daemon uses."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r2monitor.config.schema import Config
from r2monitor.core.arrays import Floats
from r2monitor.core.batch import NO_TIME
from r2monitor.core.paths import parse_path
from r2monitor.core.timebase import wall_time
from r2monitor.decode.columns import Wanted
from r2monitor.decode.formats.documents import UNDECODABLE, objects_in, without_prefix
from r2monitor.decode.formats.encoding import as_utf_8
from r2monitor.decode.formats.header import possible_headers
from r2monitor.decode.payload import ArrowTable, Csv, FileMemory, Messages, Ndjson, Payload, records_of
from r2monitor.decode.reader import Reader
from r2monitor.decode.times import BAD_TIME, TimeReader
from r2monitor.decode.values import MAX_NUMBER, WRITTEN_NAN

_RECORDS = 2000  # of JSON, whose fields are looked for
_MAX_FIELDS, _MAX_DEPTH, _MAX_ITEMS = 300, 5, 3
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Column:
    path: str
    texts: pa.Array  # without the missing ones
    distinct: int
    numbers: Floats | None  # by row, if nearly all values are
    is_time: bool  # whether nearly all values could be

    @property
    def is_whole(self) -> bool:
        return self.numbers is not None and not np.nansum(self.numbers % 1)


def json_records(payload: Payload) -> list[Any]:
    """The first records, as far as they parse."""
    records = []
    for line in records_of(payload)[:_RECORDS] if isinstance(payload, Ndjson | Messages) else ():
        for one in objects_in(without_prefix(line)):
            with suppress(*UNDECODABLE):
                records.append(json.loads(one))
    return records


def survey(payload: Payload) -> list[Column]:
    """Those that have any value, in the sample's order."""
    if not (paths := tuple(filter(_is_path, dict.fromkeys(_paths_in(payload))))[:_MAX_FIELDS]):
        return []
    if isinstance(payload, Csv):
        payload = payload._replace(memory=replace(payload.memory or FileMemory()))
    read = Reader(Wanted(paths, None, paths), Config()).read(payload)
    found = []
    for path in filter(read.texts.__contains__, paths):
        texts, numbers = read.texts[path].drop_null(), read.numbers[path]
        usable = np.abs(numbers) <= MAX_NUMBER
        if len(texts):
            written = ~np.isnan(numbers) & (numbers != WRITTEN_NAN)
            numeric = usable.any() and usable.sum() >= _NEARLY_ALL * written.sum()
            own = np.where(usable, numbers, np.nan) if numeric else None
            found.append(Column(path, texts, pc.count_distinct(texts).as_py(), own, _are_times(texts[:200])))
    return found


def _are_times(texts: pa.Array) -> bool:
    times = TimeReader(Config(), None, wall_time()).read(texts, lambda: np.zeros(len(texts), np.int64))
    return bool(np.mean((times != BAD_TIME) & (times != NO_TIME)) >= _NEARLY_ALL)


def _paths_in(payload: Payload) -> list[str]:
    if isinstance(payload, Csv):
        # Without fields to look for, the header is the first line with the most cells that start as words do.
        lines = (cells for _, _, cells in possible_headers(as_utf_8(payload.head, FileMemory())))
        header = max(lines, key=lambda cells: sum(map(_is_word, cells)), default=[])
        names = Counter(name.strip() for name in header)
        return [_step("", name) for name, count in names.items() if name and count == 1]
    if isinstance(payload, ArrowTable):
        table = payload.table
        nested = [field.name for field in table.schema if pa.types.is_nested(field.type)]
        inner = (path for row in table.select(nested)[:_RECORDS].to_pylist() for path in _leaves(row, "", 0))
        return [*(_step("", name) for name in table.schema.names if name not in nested), *inner]
    records = json_records(payload)
    rows = _rows_of(records[0]) if len(records) == 1 else records
    return [path for row in rows for path in _leaves(row, "", 0)]


def _rows_of(table: Any) -> list[Any]:
    """A file of one object may hold a whole table, as pandas and many APIs write it."""
    parts = list(table.values()) if isinstance(table, dict) else []
    lists = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    if parts and isinstance(table.get("columns"), list):
        return [dict.fromkeys(map(str, table["columns"]))]
    if parts and all(isinstance(part, dict) for part in parts):  # by column, or by row
        return [dict.fromkeys(table)] if all(map(_is_word, table)) else parts[:_RECORDS]
    return lists[0][:_RECORDS] if len(lists) == 1 else [table]


def _is_word(cell: str) -> bool:
    return bool(re.match(r"\s*\.?[^\W\d]", cell))


def _leaves(value: Any, path: str, depth: int) -> Iterator[str]:
    if isinstance(value, str) and value.rstrip().endswith("}"):  # JSON in a string, as in Docker's logs
        with suppress(*UNDECODABLE):
            value = json.loads(value[value.index("{") :])
    if isinstance(value, dict) and depth < _MAX_DEPTH:
        for key, inner in value.items():
            yield from _leaves(inner, _step(path, key), depth + 1)
    elif isinstance(value, list) and path and depth < _MAX_DEPTH:
        for number, inner in enumerate(value if len(value) <= _MAX_ITEMS else ()):
            yield from _leaves(inner, f"{path}[{number}]", depth + 1)
    elif path:
        yield path


def _step(path: str, key: str) -> str:
    if re.search(r"[.\[\]]", key if path else key.removeprefix(".")) or key.startswith("$"):
        return f'{path}["{key}"]'
    return f"{path}.{key}" if path else key


def _is_path(text: str) -> bool:
    with suppress(ValueError):
        return bool(parse_path(text))
    return False
