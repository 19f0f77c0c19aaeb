"""Puts the fields of an id together."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r2monitor.core.arrays import Bools
from r2monitor.decode.values import characters, lengths, names

ID_SEPARATOR = "\x1f"
# In `id: [id, row]`, `row` numbers the rows of one request. Row 0 adds nothing to the id, so that
# the label for a one-row request can leave it out.
_ROW = "row"
_DAY = r"\d{4}-\d\d-\d\d"
# Predictions and labels come from different systems, which spell numbers and dates differently.
# Each entry: bytes to look for first, as a quick test; a pattern; and its replacement.
_RESPELLINGS = (
    (b" ", r"^ +| +$", ""),
    (b".0", r"^(-?\d+)\.0+$", r"\1"),
    (b":", rf"^({_DAY})[T ](\d\d:\d\d:\d\d)(?:\.0+)?(?:Z| UTC|\+00(?::?00)?)?$", r"\1 \2"),
    (b" 00:", rf"^({_DAY}) 00:00:00$", r"\1"),
)
# How R, pandas and spreadsheets write a missing value. Two ids that are both missing are no match.
_MISSING = pa.array(["", "NaN", "nan", "<NA>", "#N/A", "NULL", "null", "NA", "N/A", "None"])
_MISSING_PART = _MISSING[:7]  # in an id of several fields, NA may be a region, and None a category
_ROUNDED = r"^\d(?:[.,]\d{1,9})?[eE]\+[1-9]\d$"


def is_rounded(texts: pa.Array) -> Bools:
    """A spreadsheet saves a long number as 1.23462E+12, and so gives many rows one id."""
    if b"+" not in characters(texts):
        return np.zeros(len(texts), bool)
    rounded: Bools = pc.match_substring_regex(texts, _ROUNDED).fill_null(False).to_numpy(False)
    return rounded


def shown_id(key: str) -> str:
    return key.replace(ID_SEPARATOR, "+")


def without_row(paths: tuple[str, ...]) -> tuple[str, ...]:
    return paths[:-1] if paths[1:][-1:] == (_ROW,) else paths


def joined_ids(texts: Mapping[str, pa.Array], paths: tuple[str, ...]) -> pa.Array | None:
    """Null where a part is missing."""
    needed = without_row(paths)
    if not needed or any(path not in texts for path in needed):
        return None
    parts = [_respelled(texts[path], _MISSING_PART if needed[1:] else _MISSING) for path in needed]
    ids = pc.binary_join_element_wise(*parts, ID_SEPARATOR) if parts[1:] else parts[0]
    if needed == paths or _ROW not in texts:
        return ids
    row = _respelled(texts[_ROW], _MISSING)
    first = pc.is_in(row, pa.array(["0", None]))
    return pc.if_else(first, ids, pc.binary_join_element_wise(ids, row, ID_SEPARATOR))


def _respelled(texts: pa.Array, missing: pa.Array) -> pa.Array:
    if not (written := characters(texts)).isascii():
        written = characters(texts := names(texts))
    for sign, pattern, replacement in _RESPELLINGS:
        if sign[:1] in written and sign in written:  # one byte is found many times as fast
            texts = pc.replace_substring_regex(texts, pattern, replacement)
            written = characters(texts)
    short = lengths(texts).min(initial=5) < 5
    return pc.if_else(pc.is_in(texts, missing), None, texts) if short else texts
