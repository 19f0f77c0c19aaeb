"""Tells the rows of a poll that are new from those that an earlier poll returned."""

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from r2monitor.core.arrays import Bools, rank_in_run

Hashes = NDArray[np.uint64]
NO_HASHES: Hashes = np.zeros(0, np.uint64)


def hashes_of(lines: list[bytes]) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, lines), np.uint64, len(lines))


def merged(parts: tuple[Hashes, ...]) -> Hashes:
    """The first part is sorted already, and so is the result."""
    if len(parts) == 1:
        return parts[0]
    added = np.sort(np.concatenate(parts[1:]))
    return np.insert(parts[0], parts[0].searchsorted(added), added)


class Comparison:
    """For one poll. Equal rows all count: if two were known and three come, one is new.

    >>> Comparison(np.array([5, 5, 7], np.uint64)).new(np.array([5, 6, 5, 5], np.uint64)).tolist()
    [False, True, False, True]
    """

    def __init__(self, known: Hashes) -> None:
        self._known = known  # sorted
        self._met = np.zeros(len(known), np.uint32)  # how often each has come, at the first of its equals

    def new(self, hashes: Hashes) -> Bools:
        is_new = np.ones(len(hashes), bool)
        if len(self._known):
            order = np.argsort(hashes, kind="stable")
            first, end = (self._known.searchsorted(hashes[order], side) for side in ("left", "right"))
            order, first, end = (values[first < end] for values in (order, first, end))
            is_new[order] = self._met[first] + rank_in_run(first) >= end - first
            np.add.at(self._met, first, 1)
        return is_new
