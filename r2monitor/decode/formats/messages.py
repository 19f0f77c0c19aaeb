"""Reads messages that hold plain records, by joining their bodies into NDJSON."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r2monitor.decode.columns import Columns, Wanted
from r2monitor.decode.formats.documents import as_lines
from r2monitor.decode.formats.ndjson import NdjsonReader
from r2monitor.decode.payload import Body, Messages, Unreadable, records_of, screened


def read_messages(messages: Messages, wanted: Wanted, reader: NdjsonReader) -> Columns:
    if messages.fields and (fields := messages.fields(wanted)) is not None:
        columns = Columns.convert(fields, len(messages.bodies), wanted)
        columns.original = lambda row: records_of(messages._replace(bodies=messages.bodies[row : row + 1]))[0]
        return columns
    return _read_bodies(messages.bodies[:], reader)


def _read_bodies(bodies: Sequence[Body], reader: NdjsonReader) -> Columns:
    if columns := _one_line_each(bodies, reader):
        return columns
    checked = [screened(body) for body in bodies]
    texts = [as_lines(body) if isinstance(body, bytes) else b"{}\n" for body in checked]
    columns = reader.read(b"".join(texts))
    owners = np.repeat(np.arange(len(texts)), [text.count(b"\n") for text in texts])
    columns.message = owners = owners[columns.lines()]
    others = np.flatnonzero(np.array([not isinstance(body, bytes) for body in checked], bool)[owners])
    unreadable = {
        row: body for row in others.tolist() if isinstance(body := checked[owners[row]], Unreadable)
    }
    columns.skip([row for row in others.tolist() if row not in unreadable], "empty")
    for cause in {body[:2] for body in unreadable.values()}:
        rows = [row for row, body in unreadable.items() if body[:2] == cause]
        columns.reject(np.array(rows), cause[0], None, cause[1])
    line = columns.original
    columns.original = lambda row: unreadable[row].data if row in unreadable else line(row)
    return columns


def _one_line_each(bodies: Sequence[Any], reader: NdjsonReader) -> Columns | None:
    """The usual case, without a Python loop: every body is an object on one line."""
    try:
        if not bodies or bodies[0][:1] != b"{" or b"\n" in bodies[0]:
            return None
        data = b"\n".join([*bodies, b""])
    except TypeError:
        return None
    columns = reader.read(data)
    failed = np.flatnonzero(~columns.usable).tolist()
    regular = (
        columns.message is None
        and columns.count == len(bodies)
        and all(bodies[row].startswith(b"{") for row in failed)
    )
    return columns if regular else None
