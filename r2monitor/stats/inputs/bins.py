"""From a value to its code, which needs nothing learned, and from a code to its bin in one input's histogram.

A number's code is the number rounded to about four digits. A category's is a hash of it.
"""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from r2monitor.core.arrays import Floats, Ints

Codes: TypeAlias = NDArray[np.uint32]

# Bins, in order. MISSING is a code too, and the codes of numbers lie above all bins. Categories that find
# no bin of their own share those from OTHER on, by their hash, so that it still shows if one takes over.
MISSING, OTHER, FIRST_CATEGORY, FIRST_NUMBER, BINS = 0, 1, 9, 258, 512
CATEGORY = 2**31  # set in a category's code
_DROPPED_BITS = 11
_ZERO = BINS + 2 ** (31 - _DROPPED_BITS)
_LARGEST = 1e38
_MIDDLE, _REACH, _BINS_PER_UNIT = 385, 126, 5


def codes_of(numbers: Floats | None, texts: pa.Array | None, count: int) -> Codes:
    """NaN and null are missing."""
    codes = np.zeros(count, np.uint32)
    if numbers is not None:
        bits = np.minimum(np.abs(numbers), _LARGEST).astype(np.float32).view(np.int32)
        size = (bits + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS
        size *= 1 - 2 * np.signbit(numbers).view(np.int8)
        codes = (size + _ZERO).view(np.uint32) * (numbers == numbers)
    if texts is not None and texts.null_count < count:
        distinct = texts if pa.types.is_dictionary(texts.type) else texts.dictionary_encode()
        words = distinct.dictionary.view(pa.binary()).to_numpy(False)
        hashes = np.fromiter(map(xxh32_intdigest, words), np.uint32, len(words)) | np.uint32(CATEGORY)
        codes |= np.append(hashes, np.uint32(0)).take(distinct.indices.fill_null(len(words)).to_numpy())
    return codes


def numbers_of(codes: Codes | Ints) -> NDArray[np.float32]:
    size = codes.astype(np.int32) - np.int32(_ZERO)
    bits: NDArray[np.int32] = np.abs(size) << _DROPPED_BITS | size & np.int32(-(2**31))
    return bits.view(np.float32)


def grid_for(sorted_codes: Codes | Ints) -> tuple[float, float]:
    """The centre and scale of an input's bins, from its first numbers."""
    numbers = numbers_of(sorted_codes).astype(float)
    low, centre, high = (numbers[len(numbers) * quarter // 4] for quarter in (1, 2, 3))
    return centre, (high - low) or (numbers[-1] - numbers[0]) / 4 or abs(centre) / 100 or 1.0


@np.errstate(all="ignore")
def number_bins(numbers: NDArray[np.float32], centre: Floats, scale: Floats) -> Ints:
    """A fifth of the scale wide near the centre, and a fifth of the distance from it further out.

    So a season that the first numbers did not show, or a wrong unit, still falls into bins of its own.
    """
    steps = np.arcsinh((numbers - centre.astype(np.float32)) / scale.astype(np.float32)) * _BINS_PER_UNIT
    bins: Ints = (steps.clip(-_REACH, _REACH) + (_MIDDLE + 0.5)).astype(np.int64)
    return bins
