"""Turns one column of raw values, a Python list or an Arrow array, into numbers or text."""

import json
import math
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from types import NoneType
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r2monitor.core.arrays import Floats, Ints

Raw: TypeAlias = list[Any] | pa.Array

# Squares of such values, summed over any real number of pairs, stay finite.
MAX_NUMBER = 1e100
BAD_NUMBER = math.inf
WRITTEN_NAN = -1.2345e300  # stands for NaN in the input, since NaN itself stands for a missing value
TOO_DEEP = "[" * 2000  # the text of a value that is nested too deeply to be written out
NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NUMBER = re.compile(NUMBER)
_NUMBER_CHARACTERS, _MAX_DIGITS = re.compile("[-+.0-9eE]*"), 400
_INVISIBLE = " \0\u200b\ufeff"
_ODD_SPACE = re.compile("[\u00a0\u2007\u202f]")  # those that do not break


def number(value: object) -> float | None:
    """One JSON value as a number. Text counts if it spells one; `true` does not."""
    if value is None or value == "":
        return None
    if isinstance(value, str) and len(value) < _MAX_DIGITS and _NUMBER.fullmatch(value.strip()):
        value = float(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= MAX_NUMBER:
        return float(value)
    return WRITTEN_NAN if value != value or value in ("NaN", "nan") else BAD_NUMBER


def floats(values: list[Any]) -> Floats | None:
    """A list of floats as an array, or None if it holds anything else."""
    if not values or type(values[0]) is not float:
        return None
    # MessagePack writes each float as the tag 0xcb and 8 bytes. Packing the list and viewing those bytes
    # is several times as fast as np.array or np.fromiter.
    try:
        packed = msgspec.msgpack.encode(values)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None
    start = 1 if len(values) < 16 else 3 if len(values) < 2**16 else 5
    if packed[start::9] != b"\xcb" * len(values):
        return None
    return np.ndarray(len(values), ">f8", packed, start + 1, (9,)).astype(np.float64)


def json_numbers(values: list[Any]) -> Floats:
    """`number` for each JSON value. NaN is a bad number here, not a missing one."""
    if (found := _ordinary_numbers(values)) is not None:
        return found
    return numbers([one if type(one) is float and one == one else number(one) for one in values])


def json_times(values: list[Any]) -> Floats | pa.Array:
    """As numbers if they all are, and else as text."""
    if (found := floats(values)) is not None:
        return found
    if (kinds := set(map(type, values))) <= {float, NoneType}:
        return np.array(values, float)
    found = _ordinary_numbers(values) if kinds <= {float, int, NoneType} else None
    return texts(values) if found is None else found


def _ordinary_numbers(values: list[Any]) -> Floats | None:
    """All at once, if each is None or a number that is in range and plainly written."""
    if (found := floats(values)) is None:
        if values == [None] * len(values):
            return np.full(len(values), np.nan)
        if not (kinds := set(map(type, values))) <= {float, int, str, NoneType}:
            return None
        if kinds == {float, NoneType}:
            array = pa.array(values, pa.float64())
            found = array.to_numpy(False)
            return found if np.count_nonzero(~(np.abs(found) < MAX_NUMBER)) == array.null_count else None
        if str in kinds:  # of such characters, float() takes just what NUMBER does
            spelled = [one for one in values if type(one) is str]
            if max(map(len, spelled)) >= _MAX_DIGITS or not _NUMBER_CHARACTERS.fullmatch("".join(spelled)):
                return None
        try:
            found = np.array(values, float)
        except (ValueError, OverflowError):
            return None
    odd = np.flatnonzero(~(np.abs(found) < MAX_NUMBER)).tolist()
    return found if [values[row] for row in odd] == [None] * len(odd) else None


def numbers(values: Raw) -> Floats:
    """NaN if missing; BAD_NUMBER or WRITTEN_NAN if bad. A list holds floats, text and None."""
    if not len(values):
        return np.zeros(0)
    if isinstance(values, list):
        if (plain := floats(values)) is None:
            if type(values[0]) is str and set(map(type, values)) == {str}:
                return numbers(texts(values))
            plain = np.array([one if type(one) is float else number(one) for one in values], float)
        if (huge := np.abs(plain) > MAX_NUMBER).any():
            plain[huge & (plain != WRITTEN_NAN)] = BAD_NUMBER
        return plain
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if not (is_numeric(values) or is_text(values)):
        return numbers([number(value) for value in values.to_pylist()])
    if is_text(values):
        try:
            values = values.cast(pa.float64())
        except pa.ArrowInvalid:
            values = pc.utf8_trim_whitespace(values)
            spelled = pc.if_else(pc.match_substring_regex(values, f"^(?:{NUMBER}|NaN|nan)$"), values, "inf")
            values = pc.if_else(pc.equal(values, ""), None, spelled)
    cast = values.cast(pa.float64(), safe=False)
    if not pc.all(usable := pc.less_equal(pc.abs(cast), MAX_NUMBER)).as_py():
        cast = pc.if_else(usable, cast, pc.if_else(pc.is_nan(cast), WRITTEN_NAN, BAD_NUMBER))
    result: Floats = cast.to_numpy(False)
    return result


def text(value: object) -> str | None:
    """One JSON value as a name, so that 3, 3.0 and "3" are the same."""
    if value is None or (type(value) is str and value.isascii()):
        return value
    if isinstance(value, float) and math.isnan(value):
        return None  # how pandas writes a missing value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, Decimal):
        value = f"{value:f}"  # never as 0E-9
    if isinstance(value, bool | list | dict):
        try:
            value = json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)
        except RecursionError:
            return TOO_DEEP
    return str(value).encode(errors="replace").decode()  # JSON can spell half of a surrogate pair


def texts(values: Raw | Floats) -> pa.Array:
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if isinstance(values, list):
        # Columns of one type are by far the most common, and convert without a Python loop.
        with suppress(pa.ArrowException, UnicodeError):
            return pa.array(values, pa.string(), from_pandas=True)
        if set(map(type, values)) <= {int, type(None)}:
            with suppress(OverflowError):
                return pa.array(values, pa.int64()).cast(pa.string())
        return pa.array([text(value) for value in values], pa.string())
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if is_text(values) or pa.types.is_integer(values.type):
        return values if values.type == pa.string() else values.cast(pa.string())
    return texts([text(value) for value in values.to_pylist()])


def name(written: str) -> str:
    """Without the differences that nobody can see: space around it, kinds of space, how accents are coded."""
    return unicodedata.normalize("NFC", _ODD_SPACE.sub(" ", text(written) or "")).strip(_INVISIBLE).strip()


def names(values: pa.Array) -> pa.Array:
    """`name` for each text."""
    if np.frombuffer(characters(values), np.int8).min(initial=127) > 32:  # only ASCII, and no spaces
        return values
    encoded = values.dictionary_encode()
    written = encoded.dictionary.to_pylist()
    plain = [one.strip(_INVISIBLE).strip() if one.isascii() else name(one) for one in written]
    return values if plain == written else pa.array(plain, pa.string()).take(encoded.indices)


def concat(parts: list[Any], counts: list[int]) -> Any:
    """Joins arrays of floats or of text, where None is that many missing values. A mix becomes text."""
    sized = list(zip(parts, counts, strict=True))
    if all(part is None for part in parts):
        return None
    if not any(isinstance(part, pa.Array) for part in parts):
        return np.concatenate([np.full(n, np.nan) if part is None else part for part, n in sized])
    return pa.concat_arrays([pa.nulls(n, pa.string()) if part is None else texts(part) for part, n in sized])


def characters(texts: pa.Array) -> bytes:
    """The array's whole buffer. Searching it is a quick way to see that no text holds some byte."""
    return bytes(texts.buffers()[2] or b"")


def lengths(texts: pa.Array) -> Ints:
    """In bytes; a null's is usually 0. For small arrays this is much faster than pc.binary_length."""
    if not len(texts):
        return np.zeros(0, np.int64)
    offsets: Ints = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)
    return offsets[1:] - offsets[:-1]


def is_numeric(values: pa.Array) -> bool:
    kind = values.type
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def is_text(values: pa.Array) -> bool:
    return values.type in (pa.string(), pa.large_string())
