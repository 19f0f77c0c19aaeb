"""The join's rows: one for each prediction or label that it keeps, all of one width."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from r2monitor.core.arrays import Bools, Ints, Table
from r2monitor.core.batch import Batch, Names

PREDICTION, LABEL = 0, 1
SIDES = ("prediction", "label")
WAITING, SETTLING, MATCHED = range(3)  # a matched row stays for `wait`, so that repeats are recognised

_OWN = {
    "key": "<u8",
    "value": "<f8",
    "label": "<f8",  # a prediction's label, or a label's correction; else NaN
    "weight": "<f8",
    "time": "<i8",
    "later": "<i8",  # from its own time to its pair's
    "arrived": "<i8",  # wall time, of the record or of its match
    "variant": "<u8",  # a hash of a prediction's `distinct_by` fields
    "tag": "<u4",
    "model": "<u4",  # the code of its account
    "side": "u1",
    "status": "u1",
}
IDENTITY = ("key", "tag", "variant")
_LONGEST_TEXT = 1024  # bytes; the decoder lets a longer one pass only where its model does not use it
_SHORT_TEXT = 64
Columns = tuple[tuple[str, str], ...]


@lru_cache(256)
def row_type(carried: Columns = ()) -> np.dtype[Any]:
    """`carried` are a batch's further columns, which pass through to the pair. Zero means "none" in those."""
    names, formats = zip(*_OWN.items(), *carried, strict=True)
    size = sum(np.dtype(one).itemsize for one in formats)
    return np.dtype({"names": names, "formats": formats, "itemsize": -(-size // 8) * 8})


@lru_cache(256)
def carried_by(kind: np.dtype[Any]) -> Columns:
    return tuple((name, kind[name].str) for name in (kind.names or ())[len(_OWN) :])


def blank(count: int, carried: Mapping[str, NDArray[Any] | pa.Array]) -> Table:
    """Rows that hold only the carried columns so far."""
    columns = {name: one if isinstance(one, np.ndarray) else _padded(one) for name, one in carried.items()}
    rows = np.zeros(count, row_type(tuple(sorted((name, one.dtype.str) for name, one in columns.items()))))
    for name, column in columns.items():
        rows[name] = column
    return rows


def of_records(records: Batch) -> Table:
    """Without their ids, models and arrival."""
    rows, is_label = blank(len(records), records.further), np.isnan(records.prediction)
    rows["side"], rows["time"] = is_label, records.time
    rows["value"] = np.where(is_label, records.label, records.prediction)
    rows["label"] = np.where(is_label, np.nan, records.label)
    rows["weight"] = np.nan if records.weight is None else records.weight
    return rows


def as_pairs(rows: Table, model: Names, origin: Ints, identified: bool = False) -> Batch:
    carried = {
        name: _unpadded(rows[name]) if rows.dtype[name].kind == "S" else rows[name].copy()
        for name, _ in carried_by(rows.dtype)
    }
    return Batch(
        time=rows["time"] + rows["later"],
        prediction=rows["value"].copy(),
        label=rows["label"].copy(),
        model=model,
        origin=origin,
        weight=None if np.isnan(rows["weight"]).all() else rows["weight"].copy(),
        predicted=rows["time"].copy(),
        **{name: rows[name].copy() for name in IDENTITY if identified},
        **carried,
    )


def texts_of(rows: Table) -> list[str]:
    return [name for name, kind in carried_by(rows.dtype) if "S" in kind]


def has_long_text(rows: Table) -> Bools:
    long = np.zeros(len(rows), bool)
    for name in texts_of(rows):
        if rows.dtype[name].itemsize > _SHORT_TEXT:
            long |= np.strings.str_len(rows[name]) > _SHORT_TEXT
    return long


def raw(rows: Table) -> NDArray[Any]:
    """As plain bytes, which are copied much faster than field by field."""
    return rows.view(f"V{rows.itemsize}")


def take(rows: Table, chosen: Ints) -> Table:
    return raw(rows).take(chosen).view(rows.dtype)


def where(rows: Table, keep: Bools) -> Table:
    return rows if keep.all() else take(rows, keep.nonzero()[0])


def common_type(kinds: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    widest: dict[str, np.dtype[Any]] = {}
    for kind in set(kinds):
        for name, _ in carried_by(kind):
            widest[name] = np.promote_types(kind[name], widest.get(name, kind[name]))
    return row_type(tuple(sorted((name, one.str) for name, one in widest.items())))


def widened(rows: Table, kind: np.dtype[Any]) -> Table:
    if rows.dtype == kind:
        return rows
    wider = np.zeros(len(rows), kind)
    wider[list(rows.dtype.names or ())] = rows
    return wider


def concat(parts: Sequence[Table]) -> Table:
    parts = [part for part in parts if len(part)] or [np.zeros(0, row_type())]
    if len(parts) == 1:
        return parts[0]
    kind = common_type([part.dtype for part in parts])
    return np.concatenate([raw(widened(part, kind)) for part in parts]).view(kind)


def _padded(texts: pa.Array) -> NDArray[np.bytes_]:
    """Each byte is stored plus one, so that a zero can only be padding. UTF-8 has no byte 255."""
    texts = texts.fill_null("") if texts.null_count else texts
    edges = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)
    data, lengths = np.frombuffer(texts.buffers()[2] or b"", np.uint8)[edges[0] : edges[-1]], np.diff(edges)
    if lengths.max(initial=0) > _LONGEST_TEXT:
        fits = lengths <= _LONGEST_TEXT
        data, lengths = data[np.repeat(fits, lengths)], lengths * fits
    width = int(lengths.max(initial=0)) // 8 * 8 + 8  # in steps, so that most batches agree
    padded = np.zeros((len(texts), width), np.uint8)
    padded[np.arange(width) < lengths[:, None]] = data + 1
    return padded.view(f"S{width}")[:, 0]


def _unpadded(column: NDArray[np.bytes_]) -> pa.Array:
    data, lengths = np.ascontiguousarray(column).view(np.uint8), np.strings.str_len(column)
    edges = np.zeros(len(column) + 1, np.int32)
    np.cumsum(lengths, out=edges[1:])
    buffers = np.packbits(lengths > 0, bitorder="little"), edges, data[data > 0] - 1
    return pa.Array.from_buffers(pa.string(), len(column), list(map(pa.py_buffer, buffers)))
