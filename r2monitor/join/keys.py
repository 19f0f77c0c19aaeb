"""Turns ids into numbers of one size. The ids themselves are never stored."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from r2monitor.core.arrays import Ints

Keys: TypeAlias = NDArray[np.uint64]
Tags: TypeAlias = NDArray[np.uint32]


def keys_of(ids: pa.Array) -> tuple[Keys, Tags]:
    """Each id's key, and a tag that tells it from the rare other id with that key: 96 bits in all.

    Stored rows can be found by these hashes alone, so the recipe must never change.
    """
    stem, whole = hashes(pc.utf8_slice_codeunits(ids, 0, -3)), hashes(ids)
    tags = whole.astype(np.uint32)
    return spread(stem << np.uint64(24) | whole >> np.uint64(40), tags), tags


def spread(numbers: Keys, tags: Tags) -> Keys:
    """Makes the high bits even, since the index goes by those."""
    return numbers ^ tags * np.uint64(0x9E3779B97F4A7C15)


def hashes(texts: pa.Array) -> Keys:
    return np.fromiter(map(xxh3_64_intdigest, texts.view(pa.binary()).to_numpy(False)), np.uint64, len(texts))


def by_id(keys: Keys, tags: Tags) -> tuple[Ints, Ints]:
    """An order that puts equal ids together and leaves them in their order; and each one's id, from 0 up."""
    # Sorting plain numbers is many times faster than argsort, so each key's low bits give way to its row.
    bits = len(keys).bit_length()
    packed = np.sort(keys >> bits << bits | np.arange(len(keys), dtype=np.uint64))
    order, high = (packed & (1 << bits) - 1).view(np.int64), packed >> bits
    differs = _differs(keys.take(order), tags.take(order))
    if (differs & (high[1:] == high[:-1])).any():
        order = np.lexsort((tags, keys))
        differs = _differs(keys.take(order), tags.take(order))
    ids = np.zeros(len(keys), np.int64)
    np.cumsum(differs, out=ids[1:])
    return order, ids


def _differs(keys: Keys, tags: Tags) -> NDArray[np.bool_]:
    differs: NDArray[np.bool_] = (keys[1:] != keys[:-1]) | (tags[1:] != tags[:-1])
    return differs
