"""Finds a number for each row in what a model server answered."""

import base64
import io
import math
from typing import Any

import numpy as np
from numpy.lib import format as npy

from r2monitor.decode.presets.message import RejectedError, opened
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


def rows_of(value: Any, output: str | None) -> list[Any]:
    """`output` is the name or position of the one to take, where a row has several."""
    if type(value) is float:
        return [value]
    value, names, width = opened(value), None, 1
    if isinstance(value, list) and value and isinstance(value[0], dict) and "datatype" in value[0]:
        value = _chosen(value, [tensor.get("name") for tensor in value if isinstance(tensor, dict)], output)
    while isinstance(value, dict):
        if isinstance(shape := value.get("shape"), list) and all(type(n) is int for n in shape[:8]):
            width = math.prod(shape[1:8])
        names = value.get("names", names)
        if value.get("encoding") == "BASE64":
            value = from_base64(value.get("data"))
        else:
            value = _inside(value, output)
        if isinstance(value := opened(value), list) and value and isinstance(value[0], dict):
            return rows_of(value, output)
    if isinstance(value, str):
        value, names = _from_text(value, output)
    elif not isinstance(value, list):
        value = [value]
    elif width > 1 and value and not isinstance(value[0], list):
        value = [value[start : start + width] for start in range(0, len(value), width)]
    if len(value) > MAX_ROWS:
        raise RejectedError("too_long", f"a message may hold at most {MAX_ROWS:,} rows")
    return [_number(row, names, output) if type(row) in (list, dict) else row for row in value]


def _from_text(text: str, output: str | None) -> tuple[list[Any], list[str] | None]:
    """The rows of JSON Lines or CSV, and the names in a header. A lone line of CSV lists the rows."""
    lines = [opened(line) for line in text.split("\n", MAX_ROWS + 1) if line.strip()]
    rows = [[cell.strip('"\r ') for cell in one.split(",")] if type(one) is str else one for one in lines]
    if len(rows) > 1 and type(lines[0]) is str and all(map(_is_name, rows[0])):
        return rows[1:], rows[0]
    return rows[0] if len(rows) == 1 and type(lines[0]) is str and output is None else rows, None


def _number(row: Any, names: Any, output: str | None) -> Any:
    while type(row) in (list, dict):
        row = _inside(row, output) if isinstance(row, dict) else _chosen(row, names, output)
    return row


def _inside(wrapper: dict[str, Any], output: str | None) -> Any:
    for key in (output, *_WRAPPERS):
        if key in wrapper:
            return wrapper[key]
    if len(wrapper) > 1:
        found = ", ".join(key[:40] for key in list(wrapper)[:10])
        raise RejectedError("missing_field", f"no value to score among {found}; set `output` to its name")
    return next(iter(wrapper.values()), None)


def _chosen(values: list[Any], names: Any, output: str | None) -> Any:
    if len(values) <= 1:
        return values[0] if values else None
    for choices in (names if isinstance(names, list) else [], [*map(str, range(len(values)))]):
        if output is not None and output in choices[: len(values)]:
            return values[choices.index(output)]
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
