"""Cuts a model's predictions into blocks, in order of arrival, and measures each block of an input."""

from typing import NamedTuple

import numpy as np

from r2monitor.core.arrays import Ints, run_starts
from r2monitor.core.timebase import DAY
from r2monitor.stats.inputs.bins import BINS, FIRST_CATEGORY, OTHER, Codes, numbers_of

BLOCK = 200  # predictions
NO_CODE = 2**32 - 1
_LONGEST, _FEWEST = 7 * DAY, 5  # a slow stream's blocks close by time
# A block's measures: three shares; and if it has numbers enough, levels: five quantiles, and its size.
MISSING_SHARE, TOP_SHARE, NEW_SHARE, LEVELS = range(4)
LOWER_QUARTILE, UPPER_QUARTILE, SIZE = LEVELS + 1, LEVELS + 3, LEVELS + 5
_QUANTILES = np.arange(1, 20) / 20  # their mean is the size, which no outlier moves
_KEPT = [1, 4, 9, 14, 17]  # the outer deciles, the quartiles and the median


def block_ends(time: Ints, held: int, start: int) -> list[int]:
    """Where blocks end among rows with these ascending times. The open one has `held`, from `start`."""
    ends, end = [], -held
    if time[-1] - (start if held else time[0]) < _LONGEST:
        return list(range(BLOCK - held, len(time) + 1, BLOCK))
    while end < len(time):
        overdue = max(int(time.searchsorted((start if end < 0 else time[end]) + _LONGEST)), end + _FEWEST)
        if end + BLOCK > len(time) <= overdue:
            break
        end = min(end + BLOCK, overdue)
        ends.append(end)
    return ends


def as_rows(codes: Codes, sizes: Ints) -> Codes:
    """From blocks end to end to a sorted row for each, padded with NO_CODE."""
    if len(codes) == BLOCK * len(sizes):
        rows = codes.reshape(-1, BLOCK)
    else:
        rows = np.full((len(sizes), BLOCK), NO_CODE, np.uint32)
        rows[np.arange(BLOCK) < sizes[:, None]] = codes
    rows.sort(axis=1)
    return rows


class Measured(NamedTuple):
    """One block of one input. Its codes are sorted, and a category has its bin for a code."""

    size: int
    missing: int  # so many come first,
    others: int  # then the categories that have no bin of their own,
    numbers: int  # and the numbers start here
    top: int  # the commonest code
    top_count: int
    levels: list[float]


def measured(rows: Codes, sizes: Ints) -> list[Measured]:
    flat, starts = rows.reshape(-1), np.arange(len(rows)) * BLOCK
    missing, others, numbers = np.zeros((3, len(rows)), np.int64)
    mixed = (rows[:, 0] < BINS).nonzero()[0]
    for counts, limit in ((missing, OTHER), (others, FIRST_CATEGORY), (numbers, BINS)):
        counts[mixed] = (rows[mixed] < limit).sum(axis=1, dtype=np.uint8)
    # How often each value has come so far in its row. A block's length fits in a byte.
    place, begins = np.arange(BLOCK, dtype=np.uint8), run_starts(flat).reshape(rows.shape)
    repeats = (place + 1 - np.maximum.accumulate(place * begins, axis=1)) * (rows > 0) * (rows != NO_CODE)
    top = starts + repeats.argmax(axis=1)
    places = (starts + numbers)[:, None] + ((sizes - numbers)[:, None] * _QUANTILES).astype(np.int64)
    with np.errstate(invalid="ignore"):  # a block without numbers has no use for its levels
        quantiles = numbers_of(flat.take(places, mode="clip")).astype(float)
        levels = np.column_stack([quantiles[:, _KEPT], quantiles.mean(axis=1)])
    columns = sizes, missing, others - missing, numbers, flat.take(top), repeats.reshape(-1).take(top), levels
    return list(map(Measured, *(column.tolist() for column in columns)))
