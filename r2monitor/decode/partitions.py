"""Hive's `key=value` folders, which hold a column that the files in them leave out."""

import os
from urllib.parse import unquote

import pyarrow as pa

from r2monitor.decode.columns import Columns, Wanted
from r2monitor.decode.formats.table import match_columns

_NULL = "__HIVE_DEFAULT_PARTITION__"


def add_partitions(columns: Columns, path: str, wanted: Wanted) -> None:
    """Gives every row the folders' value of each wanted field that the file itself lacks."""
    folders = [name.partition("=") for name in os.path.dirname(path).split(os.sep) if "=" in name]
    found = match_columns([unquote(key) for key, _, _ in folders], wanted)
    values = {field: unquote(folders[positions[-1]][2]) for field, positions in found.items()}
    raw = {
        field: pa.repeat(pa.scalar(value, pa.string()), columns.count)
        for field, value in values.items()
        if value != _NULL and not columns.has(field, field == wanted.time)
    }
    if raw:
        added = Columns.convert(raw, columns.count, wanted)
        columns.numbers |= added.numbers
        columns.texts |= added.texts
        columns.inputs |= added.inputs
        columns.time = columns.time if added.time is None else added.time
