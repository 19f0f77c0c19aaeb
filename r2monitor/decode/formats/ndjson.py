"""Reads JSON, one record a line.

msgspec decodes only the wanted fields, straight into typed rows. A line that does not fit those types,
a "misfit", is read again by the tolerant standard parser, so it costs its neighbours nothing.
"""

import io
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from r2monitor.core.arrays import Ints
from r2monitor.core.paths import look_up, parse_path
from r2monitor.decode import values as v
from r2monitor.decode.columns import Columns, Wanted
from r2monitor.decode.formats.documents import UNDECODABLE, objects_in, without_prefix
from r2monitor.decode.formats.frames import frame_rows
from r2monitor.decode.formats.rows import SCALAR, Rows, absent

_PIECE_ROWS = 4000  # bounds the Python objects that are alive at once
_OPENING, _CLOSING = (np.isin(np.arange(256), list(brackets)) for brackets in (b"{[", b"}]"))


class _Failure(NamedTuple):
    reason: str
    message: str


_NOT_JSON = _Failure("bad_json", "not valid JSON")


class _Guess(NamedTuple):
    """Work that a large payload seems not to need. It changes only the speed: a wrong guess is dropped."""

    constants: tuple[tuple[str, str], ...] = ()  # the fields with one value throughout, such as the model
    all_pairs: bool = False  # if so, no ids are needed


class NdjsonReader:
    def __init__(self, wanted: Wanted) -> None:
        self._wanted, self._paths = wanted, {text: parse_path(text) for text in wanted.paths}
        self._shape = list if isinstance(self._paths[wanted.paths[0]][0], int) else dict
        self._layout = lru_cache(64)(self._make_layout)
        uses = [
            self._paths[text]
            for text in (*wanted.numbers, wanted.time, *wanted.texts, *wanted.inputs)
            if text
        ]
        scalars = [text for text in (*wanted.numbers, wanted.time) if text]
        # A path with two uses, such as a label that is also a segment, is decoded as it is written.
        self._scalars = {text for text in scalars if uses.count(self._paths[text]) == 1}
        self._typed = len(self._scalars) == len(scalars)
        tops = [path[0] for path in uses]
        self._may_be_constant = [
            text
            for text, path in self._paths.items()
            if text in wanted.texts
            and text not in wanted.only_to_join
            and len(path) == tops.count(path[0]) == 1
        ]

    def _make_layout(self, guess: _Guess) -> Rows:
        # msgspec is a little faster if the fields come in the records' order. This is the usual one.
        wanted, top = self._wanted, int if self._shape is list else str
        usual = filter(None, (*wanted.texts[:1], wanted.time, *wanted.texts, *wanted.numbers, *wanted.inputs))
        unneeded = wanted.only_to_join if guess.all_pairs else ()
        needed = [text for text in usual if text not in unneeded and type(self._paths[text][0]) is top]
        kinds = {self._paths[text]: SCALAR if text in self._scalars else Any for text in needed}
        return Rows(kinds, {self._paths[text]: value for text, value in guess.constants})

    def _guess(self, data: bytes, edges: Ints, all_ids: bool) -> _Guess:
        """From five lines. In a small payload, looking at those would cost more than it saves."""
        if len(edges) <= max(1, _PIECE_ROWS // 8) or self._shape is list:
            return _Guess()
        lines = range(0, len(edges) - 1, len(edges) // 5 + 1)
        sample = [self._read_misfit(data[edges[line] : edges[line + 1]]) for line in lines]
        found = {text: [look_up(record, path) for record in sample] for text, path in self._paths.items()}
        constants = []
        for text in self._may_be_constant:
            first = found[text][0]
            is_name = type(first) is str and 0 < len(first) <= 200 and first == v.name(first)
            if is_name and found[text].count(first) == len(sample):
                constants.append((text, first))
        complete = all(None not in found[text] for text in self._wanted.numbers[:2])
        return _Guess(tuple(constants), complete and bool(self._wanted.only_to_join) and not all_ids)

    def read(self, data: bytes, all_ids: bool = False) -> Columns:
        """`data` holds whole lines, with their newlines. Each becomes a row, unless it holds several."""
        columns = self._read_lines(data, all_ids)
        sides = [columns.numbers[text] for text in self._wanted.numbers[:2] if text in columns.numbers]
        scored = np.isfinite(sides).any(axis=0) if sides else np.zeros(columns.count, bool)
        found = {row: self._records_in(columns.original(row)) for row in np.flatnonzero(~scored).tolist()}
        if not any(found.values()):
            return columns
        lines = [found.get(row) or [line] for row, line in enumerate(data.split(b"\n")[:-1])]
        columns = self._read_lines(b"\n".join([*chain.from_iterable(lines), b""]), all_ids)
        columns.message = np.repeat(np.arange(len(lines)), list(map(len, lines)))
        return columns

    def _records_in(self, line: bytes) -> list[bytes]:
        """For a line that is no record itself."""
        if line.count(b"{") + line.count(b"[") < 2:
            return []
        names = {self._paths[text][0] for text in self._wanted.numbers[:2]}
        return objects if (objects := objects_in(line))[1:] else frame_rows(line, names)

    def _read_lines(self, data: bytes, all_ids: bool) -> Columns:
        edges = np.concatenate([[0], (np.frombuffer(data, np.uint8) == ord("\n")).nonzero()[0] + 1])
        guess, pieces = self._guess(data, edges, all_ids), []
        for start in range(0, len(edges) - 1, _PIECE_ROWS):
            while isinstance(
                piece := self._piece(data, edges[start : start + _PIECE_ROWS + 1], guess), _Guess
            ):
                guess = piece
            pieces.append(piece)
        columns = Columns.concat(pieces)
        columns.constants = dict(guess.constants)
        columns.original = lambda row: data[edges[row] : edges[row + 1]]
        return columns

    def _piece(self, data: bytes, edges: Ints, guess: _Guess) -> Columns | _Guess:
        """The lines between the edges; or, if they refute the guess, what is left of it."""
        layout, rows, misfits = self._layout(guess), list[Any](), {}
        failures: dict[_Failure | None, list[int]] = defaultdict(list)
        for line in _misfits(data, edges, layout.decoder, rows):
            if isinstance(record := self._read_misfit(line), self._shape):
                held = tuple((t, one) for t, one in guess.constants if look_up(record, self._paths[t]) == one)
                if held != guess.constants:
                    return guess._replace(constants=held)
                misfits[len(rows)] = record
            else:
                failures[record].append(len(rows))
            rows.append(layout.blank)
        raw = {text: self._values(text, rows, misfits, layout) for text in self._paths}
        present = {text: values for text, values in raw.items() if values is not None}
        columns = Columns.convert(present, len(rows), self._wanted, self._typed and layout.typed)
        for failure, failed in failures.items():
            if failure:
                columns.reject(np.array(failed), failure.reason, None, failure.message)
            else:
                columns.pass_over(failed)
        if guess.all_pairs:
            prediction, label = (columns.numbers.get(text, np.nan) for text in self._wanted.numbers[:2])
            if ((np.isnan(prediction + label) | (label == v.WRITTEN_NAN)) & columns.usable).any():
                return guess._replace(all_pairs=False)
        return columns

    def _read_misfit(self, line: bytes) -> Any:
        """The record, or why there is none. None for a blank line."""
        if line.startswith(b"{") and b"}" not in line:  # cut short, and quicker told this way
            return _NOT_JSON
        try:
            record = json.loads((without_prefix(line) if self._shape is dict else line).decode("utf-8-sig"))
        except RecursionError:
            return _Failure("too_deep", "nested too deeply")
        except UnicodeError:
            return _Failure("bad_encoding", "not UTF-8 text")
        except ValueError:
            return _NOT_JSON if line.strip() else None
        return record if isinstance(record, self._shape) else _Failure("bad_json", "not a JSON object")

    def _values(self, text: str, rows: list[Any], misfits: dict[int, Any], layout: Rows) -> v.Raw | None:
        """None if no row has the field, as most streams lack some optional one."""
        path = self._paths[text]
        if path in layout.constants:
            return _repeated(layout.constants[path], len(rows))
        if path not in layout.getters:
            return None
        values, is_number = layout.getters[path](rows), text in self._scalars and text != self._wanted.time
        for row, record in misfits.items():
            values[row] = v.number(look_up(record, path)) if is_number else look_up(record, path)
        missing = absent(SCALAR if text in self._scalars else Any)
        return None if values[0] is missing and values.count(missing) == len(values) else values


@lru_cache(16)
def _repeated(text: str, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.string()), count)


def _misfits(data: bytes, edges: Ints, decoder: Any, rows: list[Any]) -> Iterator[bytes]:
    """Decodes lines into `rows`, and yields each that does not fit. The caller must add a row for it."""
    # decode_lines ignores where lines end, and gives nothing if one is bad. So it gets only the
    # stretches of lines that open and close with a bracket, and must find one value for each.
    text = np.frombuffer(data, np.uint8)
    last = edges[1:] - 2
    last -= text.take(last) == ord("\r")
    odd = ~(_CLOSING.take(text.take(last)) & _OPENING.take(text.take(edges[:-1])))
    for stop in [*odd.nonzero()[0].tolist(), len(odd)]:
        with suppress(*UNDECODABLE):
            found = decoder.decode_lines(memoryview(data)[edges[len(rows)] : edges[stop]])
            rows += found if len(rows) + len(found) == stop else ()
        end = min(stop + 1, len(odd))
        lines = io.BytesIO(data[edges[len(rows)] : edges[end]])
        while len(rows) < end:
            try:
                rows.extend(map(decoder.decode, lines))  # keeps what it got when it raises
            except UNDECODABLE:
                yield data[edges[len(rows)] : edges[len(rows) + 1]]
