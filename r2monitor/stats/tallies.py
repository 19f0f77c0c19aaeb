"""Plain sums by owner, bin and time, for summaries that are mostly empty, such as histograms.

A ring would set aside room for every bin in every bucket. Here only what occurs has a row, and one list of
rows serves all windows: as rows age, they merge into the buckets of the shortest window that holds them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from r2monitor.core.arrays import Bools, Floats, Ints, group_by, group_max
from r2monitor.store.input_schema import SavedTallies

_FEWEST_TO_TIDY = 2000


class Rows(NamedTuple):
    owner: Ints
    bin: Ints
    time: Ints  # of the newest record in the row
    sums: Floats  # a row for each field

    def where(self, keep: Bools) -> "Rows":
        return self if keep.all() else Rows._make(column.compress(keep, axis=-1) for column in self)

    def merged(self, *keys: Ints) -> "Rows":
        """One row for each owner, bin and value of the keys, in that order."""
        group, last = group_by(self.owner, self.bin, *keys)
        sums = np.array([np.bincount(group, field, len(last)) for field in self.sums], float)
        return Rows(self.owner[last], self.bin[last], group_max(self.time, group, len(last)), sums)


def periods(time: Ints, end: Ints, sizes: Sequence[int], buckets: int) -> Ints:
    """Two times get the same number only if each window puts both in one bucket, or has room for neither.

    `end` is the earliest that each one's windows can end.
    """
    number = np.zeros(len(time), np.int64)
    for size in sizes:
        number += np.maximum(time * buckets // size, end * buckets // size - buckets)
    return number


def place_in_window(time: Ints, clock: Ints, size: int, buckets: int) -> Ints:
    """From 0 for the oldest bucket; negative if outside. A stray ahead of the clock counts in the newest."""
    ahead = time * buckets // size - clock * buckets // size
    return np.where(ahead < buckets, np.minimum(ahead, 0) + buckets - 1, -1)


class Tallies:
    def __init__(self, fields: int, saved: SavedTallies | None = None) -> None:
        self._parts = [Rows._make([*np.zeros((3, 0), np.int64), np.zeros((fields, 0))])]
        if saved:
            self._parts = [Rows(saved.owner, saved.bin, saved.time, saved.sums.T)]
        self._count = self._tidy_count = len(self._parts[0].owner)

    def add(self, rows: Rows) -> None:
        self._parts.append(rows)
        self._count += len(rows.owner)

    @property
    def rows(self) -> Rows:
        if len(self._parts) > 1:
            columns = zip(*self._parts, strict=True)
            self._parts = [Rows._make(np.concatenate(column, axis=-1) for column in columns)]
        return self._parts[0]

    def tidy(self, merged: Callable[[Rows], Rows], now: bool = False) -> None:
        """Only once the rows have grown by half, so that each is merged a few times at most."""
        if now or self._count > 1.5 * self._tidy_count + _FEWEST_TO_TIDY or len(self._parts) > 1000:
            self._parts = [merged(self.rows)]
            self._count = self._tidy_count = len(self._parts[0].owner)

    def forget(self, owners: Sequence[int]) -> None:
        self.tidy(lambda rows: rows.where(~np.isin(rows.owner, owners)), now=True)

    def saved(self) -> SavedTallies:
        rows = self.rows
        return SavedTallies(rows.owner, rows.bin, rows.time, rows.sums.T)
