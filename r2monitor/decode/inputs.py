"""Reads a model's inputs. No value is ever an error: it is a number, a category, or missing."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r2monitor.core.arrays import Floats
from r2monitor.decode import values as v

# How programs write that a value is missing or not finite.
_NO_VALUE = pa.array(["", "nan", "na", "<na>", "n/a", "#n/a", "null", "none", "nat", "inf", "-inf", "\\n"])
_TRUTHS = pa.array(["false", "true"])


class InputValues(NamedTuple):
    """A row has one of the two at most. None stands for a column that no row has."""

    numbers: Floats | None
    texts: pa.Array | None


def input_values(raw: v.Raw) -> InputValues:
    """As they are written. True is 1."""
    if isinstance(raw, list):
        if (numbers := v.floats(raw)) is not None:
            return InputValues(numbers, None)
        raw = _as_array(raw)
    if pa.types.is_dictionary(raw.type):
        raw = raw.dictionary_decode()
    if v.is_numeric(raw) or pa.types.is_boolean(raw.type):
        return InputValues(raw.cast(pa.float64(), safe=False).to_numpy(False), None)
    return InputValues(None, v.texts(raw))


def _as_array(values: list[object]) -> pa.Array:
    if type(next((one for one in values if one is not None), 0)) is not str:
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return pa.array(values, pa.float64())
    return v.texts(values)


def as_meant(values: InputValues) -> InputValues:
    """Text that spells a number is that number, so that every format gives the same."""
    numbers, texts = values
    if texts is not None:
        spelled, texts = _of_texts(texts)
        if spelled is not None:
            numbers = spelled if numbers is None else np.fmax(numbers, spelled)
    return InputValues(None if numbers is None else _finite(numbers), texts)


def _of_texts(texts: pa.Array) -> InputValues:
    with suppress(pa.ArrowInvalid):
        texts[:8].cast(pa.float64())  # a few first, since Arrow takes long to fail on a column of words
        return InputValues(texts.cast(pa.float64()).to_numpy(False), None)
    encoded = texts.dictionary_encode()
    words = v.names(encoded.dictionary)
    lower = pc.ascii_lower(words)
    spelled = pc.if_else(pc.match_substring_regex(words, f"^{v.NUMBER}$"), words, None).cast(pa.float64())
    numbers = pc.coalesce(spelled, pc.index_in(lower, _TRUTHS).cast(pa.float64()))
    words = pc.if_else(pc.or_(numbers.is_valid(), pc.is_in(lower, _NO_VALUE)), None, words)
    if words.equals(encoded.dictionary):
        return InputValues(None, texts)
    return InputValues(
        numbers.take(encoded.indices).to_numpy(False) if numbers.null_count < len(numbers) else None,
        words.take(encoded.indices) if words.null_count < len(words) else None,
    )


def _finite(numbers: Floats) -> Floats:
    huge = np.abs(numbers) > v.MAX_NUMBER
    return np.where(huge, np.nan, numbers) if huge.any() else numbers
