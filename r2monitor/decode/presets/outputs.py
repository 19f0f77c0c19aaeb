"""Finds a number for each row in what a model server answered.

Answers of one shape are unwrapped together, a layer at a time, so that each choice is made once for all.
An answer that cannot be read is replaced by its error, which then passes through like a number.
"""

import base64
import io
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from r2monitor.decode.presets.lists import Column, kinds, put, take
from r2monitor.decode.presets.message import RejectedError, all_opened, opened
from r2monitor.decode.values import BAD_NUMBER, number

MAX_ROWS = 100_000
# What servers wrap their numbers in, from the outside in.
_WRAPPERS = (
    "predictions",
    "outputs",
    "data",
    "ndarray",
    "jsonData",
    "tensor",
    "values",
    "score",
    "prediction",
)
_PLAIN_CELLS = re.compile(r"[0-9a-zA-Z.+-]*")


class _Answers(NamedTuple):
    """Some answers, or what is left of them, and what their outer layers have said."""

    places: Sequence[int]  # in the whole column
    values: Column
    position: int | None = None  # of the output, among a row's values
    width: int = 1  # of a row, where a flat list holds them all

    def holding(self, values: Column) -> "_Answers":
        return _Answers(self.places, values, self.position, self.width)

    def by(self, keys: Column) -> list[tuple[Any, "_Answers"]]:
        """Groups them, given a key for each."""
        if keys and keys.count(keys[0]) == len(keys):
            return [(keys[0], self)]
        groups = defaultdict(list)
        for n, key in enumerate(keys):
            groups[key].append(n)
        places = list(self.places)
        return [
            (key, _Answers(take(places, own), take(self.values, own), self.position, self.width))
            for key, own in groups.items()
        ]

    def by_type(self) -> list[tuple[Any, "_Answers"]]:
        return self.by(list(map(type, self.values)))


def rows_of(values: Column, output: str | None) -> Column:
    """For each answer: its one row's value, a list of its rows' values, or a RejectedError.

    `output` is the name or position of the one to take, where a row has several.

    >>> rows_of([{"predictions": [1.5]}, "2,3", {"names": ["a"], "ndarray": [[4], [5]]}], None)
    [1.5, ['2', '3'], [4, 5]]
    """
    found, left = values[:], list(_entered(_Answers(range(len(values)), values), output))
    while left:
        kind, answers = left.pop()
        if kind is dict:
            for inner in _unwrapped(answers, output):
                left += _entered(inner, output)
        elif kind is not str:
            put(found, answers.places, _from_lists(answers, output) if kind is list else answers.values)
        elif cells := _lone_cells(answers.values):
            put(found, answers.places, cells)
        else:
            left += _tables(answers, output)
    return found


def _each(read: Callable[..., Any], values: Column, *more: Any) -> Column:
    found = []
    for value in values:
        try:
            found.append(read(value, *more))
        except RejectedError as error:
            found.append(error.with_traceback(None))
        except RecursionError:
            found.append(RejectedError("too_deep", "nested too deeply"))
    return found


def _entered(answers: _Answers, output: str | None) -> Iterator[tuple[type, _Answers]]:
    """Groups a new layer by type, once texts of JSON are opened and one of a list of tensors is chosen."""
    groups = answers.by_type()
    if any(kind is str for kind, _ in groups):
        groups = [group for kind, own in groups for group in (_opened(own) if kind is str else [(kind, own)])]
    for kind, alike in groups:
        if kind is not list:
            yield kind, alike
            continue
        for first, own in alike.by([type(one[0]) if one else None for one in alike.values]):
            if first is dict:  # objects name their own values, so what outer layers said is dropped
                yield from _Answers(own.places, _each(_tensor, own.values, output)).by_type()
            else:
                yield kind, own


def _opened(texts: _Answers) -> list[tuple[type, _Answers]]:
    with suppress(RecursionError):
        return texts.holding(all_opened(texts.values)).by_type()
    return texts.holding(_each(opened, texts.values)).by_type()


def _tensor(objects: list[Any], output: str | None) -> Any:
    if "datatype" not in objects[0]:
        return objects
    names = [tensor.get("name") for tensor in objects if isinstance(tensor, dict)]
    return _chosen(objects, _position(names, output), output)


def _unwrapped(wrappers: _Answers, output: str | None) -> Iterator[_Answers]:
    """What the objects hold. Those with the same keys hold it under the same one."""
    for keys, alike in wrappers.by(list(map(tuple, wrappers.values))):
        for own in _described(alike, keys, output):
            for encoded, same in _by_encoding(own) if "encoding" in keys else [(False, own)]:
                if encoded:
                    yield same.holding(_each(from_base64, [one.get("data") for one in same.values]))
                elif type(key := _each(_key, [keys], output)[0]) is RejectedError:
                    yield same.holding([key] * len(same.values))
                else:
                    yield same.holding([one.get(key) for one in same.values])


def _by_encoding(wrappers: _Answers) -> list[tuple[bool, _Answers]]:
    return wrappers.by([one["encoding"] == "BASE64" for one in wrappers.values])


def _described(wrappers: _Answers, keys: tuple[str, ...], output: str | None) -> list[_Answers]:
    """Takes note of the wrappers' `shape` and `names`."""
    groups = [wrappers]
    if "shape" in keys:
        widths = [_width(one["shape"], wrappers.width) for one in wrappers.values]
        groups = [own._replace(width=width) for width, own in wrappers.by(widths)]
    if "names" in keys and output is not None:
        groups = [
            own._replace(position=position)
            for group in groups
            for position, own in group.by([_position(one["names"], output) for one in group.values])
        ]
    return groups


def _width(shape: Any, otherwise: int) -> int:
    return math.prod(shape[1:8]) if type(shape) is list and kinds(shape[:8]) <= {int} else otherwise


def _position(names: Any, output: str | None) -> int | None:
    return names.index(output) if output is not None and type(names) is list and output in names else None


def _from_lists(answers: _Answers, output: str | None) -> Column:
    tables, width = answers.values, answers.width
    if width > 1:
        tables = [
            [one[n : n + width] for n in range(0, len(one), width)]
            if one and type(one[0]) is not list
            else one
            for one in tables
        ]
    if max(sizes := set(map(len, tables))) > MAX_ROWS:
        too_long = [RejectedError("too_long", f"a message may hold at most {MAX_ROWS:,} rows")]
        tables = [too_long if len(one) > MAX_ROWS else one for one in tables]
    rows = _numbers(list(chain.from_iterable(tables)), answers.position, output)
    if sizes == {1}:
        return rows
    tables = [rows[start:end] for start, end in pairwise(accumulate(map(len, tables), initial=0))]
    if RejectedError in kinds(rows):
        return [next((row for row in one if type(row) is RejectedError), one) for one in tables]
    return [one[0] if len(one) == 1 else one for one in tables]


def _lone_cells(texts: list[str]) -> list[str] | None:
    """The texts, if none has anything to cut apart."""
    cells = [text.rstrip("\r\n") for text in texts]
    return cells if all(cells) and _PLAIN_CELLS.fullmatch("".join(cells)) else None


def _tables(texts: _Answers, output: str | None) -> Iterator[tuple[type, _Answers]]:
    found = [one if type(one) is tuple else (one, None) for one in _each(_from_text, texts.values, output)]
    tables = texts.holding([rows for rows, _ in found])
    for position, own in tables.by([_position(names, output) for _, names in found]):
        yield from _Answers(own.places, own.values, position).by_type()


def _from_text(text: str, output: str | None) -> tuple[list[Any], list[str] | None]:
    """The rows of JSON Lines or CSV, and the names in a header. A lone line of CSV lists the rows."""
    lines = [opened(line) for line in text.split("\n", MAX_ROWS + 1) if line.strip()]
    rows = [[cell.strip('"\r ') for cell in one.split(",")] if type(one) is str else one for one in lines]
    if len(rows) > 1 and type(lines[0]) is str and all(map(_is_name, rows[0])):
        return rows[1:], rows[0]
    return rows[0] if len(rows) == 1 and type(lines[0]) is str and output is None else rows, None


def _numbers(rows: Column, position: int | None, output: str | None) -> Column:
    while (found := kinds(rows)) == {list} and set(map(len, rows)) == {1}:  # there is nothing to choose
        rows = list(chain.from_iterable(rows))
    if found.isdisjoint((list, dict)):
        return rows
    with suppress(RejectedError):
        return [_number(row, position, output) for row in rows]
    return _each(_number, rows, position, output)


def _number(row: Any, position: int | None, output: str | None) -> Any:
    while type(row) is list or type(row) is dict:
        row = row.get(_key(row, output)) if isinstance(row, dict) else _chosen(row, position, output)
    return row


def _key(keys: Collection[str], output: str | None) -> str | None:
    """The one of an object's keys that holds the values."""
    if len(keys) <= 1:
        return next(iter(keys), None)
    for key in (output, *_WRAPPERS):
        if key in keys:
            return key
    found = ", ".join(key[:40] for key in list(keys)[:10])
    raise RejectedError("missing_field", f"no value to score among {found}; set `output` to its name")


def _chosen(values: list[Any], position: int | None, output: str | None) -> Any:
    if len(values) <= 1:
        return values[0] if values else None
    if position is not None and position < len(values):
        return values[position]
    if output is not None and output in map(str, range(len(values))):
        return values[int(output)]
    raise RejectedError(
        "several_outputs", f"a row has {len(values)} values; set `output` to the name or position of one"
    )


def _is_name(cell: str) -> bool:
    return number(cell) == BAD_NUMBER and cell.lower().lstrip("-") not in ("inf", "na", "null", "none")


def from_base64(data: Any) -> Any:
    try:
        content = base64.b64decode(data, validate=True)
        return _from_npy(content) if content.startswith(npy.MAGIC_PREFIX) else content.decode()
    except (ValueError, TypeError):
        raise RejectedError("bad_encoding", "its data is not text in base64") from None


def _from_npy(content: bytes) -> Any:
    """Not by np.load, which would set aside as much memory as the header asks for. Nothing is unpickled."""
    file = io.BytesIO(content)
    try:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        )
        shape, by_column, kind = read_header(file)
        values = np.frombuffer(file.read(), kind).reshape(shape, order="F" if by_column else "C")
    except Exception:  # NumPy has no error type for a damaged header
        values = np.zeros(0)
    if values.dtype.kind not in "fiu" or not values.size:
        raise RejectedError("bad_encoding", "its data is not a whole NumPy array of numbers")
    return values[: MAX_ROWS + 1].astype(float).tolist() if values.ndim else float(values)
