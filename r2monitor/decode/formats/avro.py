"""Reads some fields of many Avro records of one schema, by going through the schema once for them all.

It gives up on any wanted field that it cannot read just as the record's JSON would be read. Of the other
fields it checks only the length, whereas fastavro would also reject bad UTF-8 in them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r2monitor.core.arrays import Ints
from r2monitor.core.paths import Path, parse_path
from r2monitor.decode.columns import Wanted

_RECORDS_A_STEP = 8  # with fewer records for each step of the walk, decoding them one by one is quicker
_LONGEST_NUMBER = 10  # bytes
_FIXED = {"null": 0, "boolean": 1, "float": 4, "double": 8}  # bytes
_TIMES = {
    "timestamp-millis": pa.timestamp("ms", "UTC"),
    "timestamp-micros": pa.timestamp("us", "UTC"),
}
_UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_YEAR_9999 = 253_370_764_800_000  # in milliseconds


class _IrregularError(Exception):
    pass


def read_fields(
    records: Sequence[Any], lead: bytes, schema: Any, named: Mapping[str, Any], wanted: Wanted
) -> dict[str, pa.Array] | None:
    """By path, or None if it gives up. Each record must be bytes that begin with `lead`.

    `named` has the schema's named types.
    """
    if not isinstance(schema, dict) or schema["type"] != "record":
        return None
    try:
        walk = _Walk(records, named, wanted)
        walk.value(schema, np.arange(len(records)), walk.after(lead), ())
    except (_IrregularError, pa.ArrowException, RecursionError):
        return None
    return {text: walk.found[path] for text in wanted.paths if (path := parse_path(text)) in walk.found}


class _Walk:
    """Each step takes some records' `rows` and where each has got to, and returns where each then is."""

    def __init__(self, records: Sequence[Any], named: Mapping[str, Any], wanted: Wanted) -> None:
        # The last is padding, so that reading a number never passes the end.
        whole = pa.array([*records, bytes(2 * _LONGEST_NUMBER)], pa.large_binary())
        _, edges, data = whole.buffers()
        self._edges, self._data = np.frombuffer(edges, np.int64, len(whole)), np.frombuffer(data, np.uint8)
        self._ends = self._edges[1:]
        self._named, self._steps_left = named, len(records) // _RECORDS_A_STEP
        self._wanted = set(map(parse_path, wanted.paths))
        self._entered = {path[:depth] for path in self._wanted for depth in range(len(path))}
        others = set(map(parse_path, (*wanted.numbers, *wanted.texts, *wanted.inputs)))
        self._time = {parse_path(wanted.time)} - others if wanted.time else set()
        self.found: dict[Path, pa.Array] = {}

    def after(self, lead: bytes) -> Ints:
        starts = self._edges[:-1]
        at = self._past(np.arange(len(starts)), starts, len(lead))
        _require(all((self._data[place:].take(starts) == byte).all() for place, byte in enumerate(lead)))
        return at

    def value(self, schema: Any, rows: Ints, at: Ints, path: Path | None) -> Ints:
        """`path` is None inside an array or a map."""
        self._steps_left -= 1
        _require(self._steps_left >= 0)
        if isinstance(schema, list):
            return self._union(schema, rows, at, path)
        schema = self._named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
        kind = schema["type"]
        if kind == "record":
            _require(path not in self._wanted)
            for field in schema["fields"]:
                at = self.value(field["type"], rows, at, None if path is None else (*path, field["name"]))
            return at
        if kind in ("array", "map"):
            _require(path not in self._wanted and path not in self._entered)
            return self._skip_blocks(schema, rows, at)
        numbers, start = None, at
        if kind in _FIXED or kind == "fixed":
            at = self._past(rows, at, schema["size"] if kind == "fixed" else _FIXED[kind])
        else:
            _require(kind in ("int", "long", "enum", "string", "bytes"))
            _require(kind != "string" or path not in self._entered)  # it may hold JSON
            numbers, start = self._long(rows, at)
            at = self._past(rows, start, numbers) if kind in ("string", "bytes") else start
        if path is not None and path in self._wanted and kind != "null":
            self._keep(path, rows, self._logical(schema, path, self._plain(schema, numbers, start, at)))
        return at

    def _past(self, rows: Ints, at: Ints, size: Ints | int) -> Ints:
        ends = self._ends if len(rows) == len(self._ends) else self._ends.take(rows)
        _require(np.all(size >= 0) and np.all(size <= ends - at))
        return at + size

    def _long(self, rows: Ints, at: Ints) -> tuple[Ints, Ints]:
        """Seven bits to a byte, the low ones first, and the lowest of all is the sign."""
        byte = self._data.take(at)
        bits, size, more = (byte & 127).astype(np.uint64), np.ones(len(at), np.int64), byte > 127
        for place in range(1, _LONGEST_NUMBER):
            if not more.any():
                numbers = (bits >> 1).view(np.int64) ^ -(bits & 1).view(np.int64)
                return numbers, self._past(rows, at, size)
            byte = self._data.take(at + place) * more
            bits |= (byte & 127).astype(np.uint64) << 7 * place
            size, more = size + more, byte > 127
        raise _IrregularError

    def _union(self, options: list[Any], rows: Ints, at: Ints, path: Path | None) -> Ints:
        branch, at = self._long(rows, at)
        _require(branch.min() >= 0 and branch.max() < len(options))
        for number in np.flatnonzero(np.bincount(branch)).tolist():
            own = np.flatnonzero(branch == number)
            at[own] = self.value(options[number], rows[own], at[own], path)
        return at

    def _skip_blocks(self, schema: Any, rows: Ints, at: Ints) -> Ints:
        """Items come in blocks, each led by its count, until a count of 0."""
        item = ["string", schema["values"]] if schema["type"] == "map" else [schema["items"]]
        size = _FIXED.get(item[0]) if isinstance(item[0], str) else None
        at, going, left = at.copy(), np.arange(len(rows)), np.zeros(len(rows), np.int64)
        while len(going):
            if len(new := going[left[going] == 0]):
                left[new], at[new] = self._long(rows[new], at[new])
                _require(left.min() >= 0 and left.max() < 2**31)
            if size is not None:
                self._steps_left -= 1
                _require(self._steps_left >= 0)
                going = going[left[going] > 0]
                at[going], left[going] = self._past(rows[going], at[going], size * left[going]), 0
            elif len(going := going[left[going] > 0]):
                for part in item:
                    at[going] = self.value(part, rows[going], at[going], None)
                left[going] -= 1
        return at

    def _plain(self, schema: Any, numbers: Ints | None, start: Ints, end: Ints) -> pa.Array:
        kind, data = schema["type"], self._data
        if kind in ("float", "double"):
            size = _FIXED[kind]
            return pa.array(np.ndarray(len(data) - size, f"<f{size}", data, 0, (1,))[start].astype(float))
        if kind == "string":  # every other value of this array is what lies between two of them
            edges = np.column_stack([start, end]).reshape(-1)
            buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]
            both = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
            return both.take(np.arange(0, len(edges), 2)).cast(pa.string())
        if kind == "enum":
            return pa.array(schema["symbols"], pa.string()).take(numbers)
        _require(kind in ("boolean", "int", "long"))
        return pa.array(data.take(start) > 0 if numbers is None else numbers)

    def _logical(self, schema: Any, path: Path, values: pa.Array) -> pa.Array:
        logical = schema.get("logicalType")
        if logical in _TIMES and schema["type"] == "long" and path in self._time:
            numbers = values.to_numpy() // (1000 if logical.endswith("micros") else 1)
            _require(numbers.min() >= 0 and numbers.max() < _YEAR_9999)
            return values.cast(_TIMES[logical])
        if logical == "uuid" and schema["type"] == "string":
            _require(pc.all(pc.match_substring_regex(values, _UUID)).as_py())
        else:
            _require(logical is None)
        if path in self._time and pa.types.is_floating(values.type):
            _require(np.isfinite(values.to_numpy()).all())
        return values

    def _keep(self, path: Path, rows: Ints, values: pa.Array) -> None:
        _require(path not in self.found)  # as it is, if a union has given it another type already
        if len(rows) < len(self._ends):
            places = np.full(len(self._ends), -1)
            places[rows] = np.arange(len(rows))
            values = values.take(pa.array(places, mask=places < 0))
        self.found[path] = values


def _require(holds: object) -> None:
    if not holds:
        raise _IrregularError
